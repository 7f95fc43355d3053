//! Correlated draws with any marginals. The Python tests check their distribution.

use elliptope::copula::{Copula, Marginal, Measure, Misfit, Options, iman_conover};
use elliptope::{Error, Result};

fn exponential() -> Marginal<'static> {
    Marginal::new(|p| -(-p).ln_1p(), |p| -p.ln())
}

fn with_pearson(target: f64) -> Result<Copula> {
    let marginals = [exponential(), exponential()];
    Copula::new(&marginals, Measure::Pearson, &[1.0, target, target, 1.0], &Options::default())
}

#[test]
fn draws_have_the_target_and_their_addresses() -> Result<()> {
    let (copula, mut draws, mut later) = (with_pearson(-0.4)?, vec![0.0; 200_000], [0.0; 6]);
    copula.sample_into(7, 0, &mut draws)?;
    copula.sample_into(7, 11, &mut later)?;
    assert_eq!(later, draws[22..28]);
    let product: f64 = draws.chunks(2).map(|x| (x[0] - 1.0) * (x[1] - 1.0)).sum();
    assert!((product / 1e5 + 0.4).abs() < 0.015, "{product}");
    Ok(())
}

#[test]
fn two_exponentials_reach_down_to_one_less_a_sixth_of_pi_squared() {
    let refused = with_pearson(-0.7);
    let Err(Error::Copula(Misfit::OutOfReach { reach, .. })) = refused else { panic!() };
    assert!((reach[0] - (1.0 - std::f64::consts::PI.powi(2) / 6.0)).abs() < 1e-6);
}

#[test]
fn reordering_keeps_each_columns_values() -> Result<()> {
    let mut samples = [1.0, 10.0, 2.0, 30.0, 3.0, 20.0];
    iman_conover(2, &mut samples, &[1.0, -1.0, -1.0, 1.0], 7)?;
    assert!(samples.chunks(2).all(|row| row[1] == 40.0 - 10.0 * row[0]));
    assert_eq!(samples.iter().sum::<f64>(), 66.0);
    Ok(())
}
