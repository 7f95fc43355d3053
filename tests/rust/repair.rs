//! The nearest correlation matrix.

use elliptope::Error;
use elliptope::repair::{Options, nearest_correlation, nearest_covariance};

/// The example of Higham (2002), which is 0.527790464 from the nearest correlation matrix.
const CHAIN: [f64; 9] = [1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 1.0];
const IDENTITY: [f64; 9] = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];

#[test]
fn each_matrix_of_a_stack_is_repaired_if_it_needs_it() {
    let options = Options { min_eigenvalue: 0.0, ..Options::default() };
    let repaired = nearest_correlation(3, &[IDENTITY, CHAIN].concat(), &options).unwrap();
    assert_eq!(repaired[..9], IDENTITY);
    let squares: f64 = repaired[9..].iter().zip(CHAIN).map(|(x, y)| (x - y).powi(2)).sum();
    assert!((squares.sqrt() - 0.527790464).abs() < 1e-9);
}

#[test]
fn a_covariance_keeps_its_variances_and_the_bounds_of_its_correlations() {
    let cov = [4.0, 6.0, f64::NAN, 6.0, 9.0, 1.5, f64::NAN, 1.5, 1.0];
    let options = Options { upper: &[0.8], ..Options::default() };
    let repaired = nearest_covariance(3, &cov, &options).unwrap();
    for (found, expected) in repaired.iter().zip([4.0, 4.8, 0.8, 4.8, 9.0, 1.5, 0.8, 1.5, 1.0]) {
        assert!((found - expected).abs() < 1e-7, "{repaired:?}");
    }
}

#[test]
fn a_conflict_names_its_matrix_and_its_variables() {
    let fixed = [false, false, false, false, false, true, false, false, false];
    let options = Options { fixed: &fixed, ..Options::default() };
    let refused = nearest_correlation(3, &[IDENTITY, CHAIN].concat(), &options);
    let Err(Error::Conflict(conflict)) = refused else { panic!("{refused:?}") };
    assert_eq!((conflict.index, conflict.variables), (vec![1], vec![1, 2]));
}

#[test]
fn malformed_arguments_are_refused() {
    let refusal = |matrix: &[f64], options| nearest_correlation(3, matrix, &options).unwrap_err();
    assert!(matches!(
        refusal(&CHAIN[1..], Options::default()),
        Error::Shape { name: "matrix", .. }
    ));
    let two_masks = Options { fixed: &[false; 18], ..Options::default() };
    assert!(matches!(refusal(&CHAIN, two_masks), Error::Shape { name: "fixed", .. }));
    assert!(matches!(refusal(&[0.5; 9], Options::default()), Error::Entry { entry: [0, 0], .. }));
}
