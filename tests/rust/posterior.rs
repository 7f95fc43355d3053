//! Fitting a covariance to data.

use elliptope::posterior::{
    CovariancePosterior, Means, Model, Obstacle, Prior, Progress, Quantity, Sampling, Tails, r_hat,
};
use elliptope::{Error, HalfCauchy, LKJCov, MultivariateNormal, Result};

const SHORT: Sampling =
    Sampling { draws: 50, chains: 3, log_likelihood: false, imputed: false, progress: None };

fn posterior(data: &[f64], loc: Option<&[f64]>) -> Result<CovariancePosterior> {
    let prior = Prior::Lkj(LKJCov::new(2, 1.0, &[HalfCauchy::new(1.0)?])?);
    let means = loc.map_or(Means::Unknown, Means::Known);
    CovariancePosterior::new(2, data, Model { prior, means, ..Model::default() })
}

/// Rows with standard deviations of 2 and 5, and a correlation of 0.6.
fn rows(count: usize) -> Result<Vec<f64>> {
    let mut data = vec![0.0; 2 * count];
    MultivariateNormal::new(&[1.0, -3.0], &[2.0, 0.0, 3.0, 4.0])?.sample_into(1, 0, &mut data)?;
    Ok(data)
}

#[test]
fn draws_and_mode_find_the_truth() -> Result<()> {
    let posterior = posterior(&rows(5000)?, Some(&[1.0, -3.0]))?;
    let fit = posterior.sample(1, Sampling::default())?;
    assert_eq!(fit.warnings(&|variable| variable.to_string()), [""; 0]);
    // The standard errors of large samples are σ / √(2n) and (1 − r²) / √n.
    for (quantity, truth, error) in [
        (Quantity::Sigma(0), 2.0, 0.02),
        (Quantity::Sigma(1), 5.0, 0.05),
        (Quantity::Correlation(1, 0), 0.6, 0.009),
    ] {
        let mean = fit.draws_of(quantity).sum::<f64>() / 4000.0;
        let variance = fit.draws_of(quantity).map(|it| (it - mean).powi(2)).sum::<f64>() / 4000.0;
        assert!((mean - truth).abs() < 4.0 * error, "{quantity:?}: {mean}");
        assert!((variance.sqrt() / error - 1.0).abs() < 0.1, "{quantity:?}: {variance}");
    }
    for (entry, truth) in posterior.mode()?.into_iter().zip([4.0, 6.0, 6.0, 25.0]) {
        assert!((entry / truth - 1.0).abs() < 0.1, "{entry}");
    }
    let (least_mixed, largest) = fit.least_mixed.unwrap();
    assert_eq!(r_hat(&Vec::from_iter(fit.draws_of(least_mixed)), 4)?, largest);
    Ok(())
}

#[test]
fn the_default_takes_gaps_groups_and_tails() -> Result<()> {
    let (mut data, groups) = (rows(300)?, Vec::from_iter((0..300).map(|row| row % 2)));
    data.iter_mut().skip(2).step_by(4).for_each(|cell| *cell += 50.0);
    data[7] = f64::NAN;
    let model = Model { means: Means::Grouped(&groups), tails: Tails::Learnt, ..Model::default() };
    let sampling = Sampling { log_likelihood: true, imputed: true, ..SHORT };
    let fit = CovariancePosterior::new(2, &data, model)?.sample(1, sampling)?;
    assert_eq!((fit.prior, &fit.gaps[..]), ("vague", &[[3, 1]][..]));
    assert_eq!([fit.imputed.len(), fit.df.len(), fit.log_likelihood.len()], [150, 150, 150 * 300]);
    assert!(fit.draws_of(Quantity::Loc(1, 0)).all(|mean| (mean - 51.0).abs() < 1.0));
    assert!(fit.draws_of(Quantity::Sigma(0)).all(|sigma| (sigma - 2.0).abs() < 0.6));
    Ok(())
}

#[test]
fn a_seed_gives_one_fit_on_any_pool() -> Result<()> {
    let posterior = posterior(&rows(30)?, None)?;
    let on = |threads, seed: u64| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| posterior.sample(seed, SHORT))
    };
    assert_eq!(on(1, 7)?, on(3, 7)?);
    assert_ne!(on(1, 7)?.sigma, on(1, 8)?.sigma);
    Ok(())
}

#[test]
fn progress_counts_the_warm_up_too() -> Result<()> {
    let progress = Progress::default();
    posterior(&rows(30)?, None)?.sample(1, Sampling { progress: Some(&progress), ..SHORT })?;
    assert_eq!((progress.done(), progress.total()), (3 * 450, 3 * 450));
    Ok(())
}

#[test]
fn refusals_name_their_cause() -> Result<()> {
    let error = posterior(&[1.0, 3.0, 2.0, 5.0, 4.0, 9.0], None).unwrap_err();
    assert_eq!(error, Error::Fit(Obstacle::Dependent { columns: vec![0, 1], surplus: 1 }));
    assert!(error.describe(&|k| ["oil", "gas"][k].into()).starts_with("columns oil and gas"));
    let error = posterior(&[1.0, 3.0, 2.0, f64::INFINITY], None).unwrap_err();
    assert_eq!(
        error.to_string(),
        "column 1 of data has inf in row 1: make it NaN if the value is missing"
    );
    assert!(matches!(posterior(&[1.0; 5], None), Err(Error::Shape { name: "data", .. })));
    assert!(matches!(posterior(&rows(9)?, Some(&[0.0])), Err(Error::Shape { name: "loc", .. })));

    let few = posterior(&rows(2)?, None)?;
    assert_eq!(few.mode(), Err(Error::Fit(Obstacle::NoMode { rows: 2, needed: 3 })));
    let no_chains = few.sample(1, Sampling { chains: 0, ..SHORT });
    assert!(matches!(no_chains, Err(Error::Limit { name: "chains", .. })));
    Ok(())
}

#[test]
fn r_hat_is_that_of_arviz() -> Result<()> {
    // Three chains of 7 draws, with many ties.
    let draws: Vec<_> = (0..21).map(|i| f64::from(i * i % 11 + i / 7)).collect();
    assert!((r_hat(&draws, 3)? - 1.596763786223447).abs() < 1e-12);
    assert!(r_hat(&draws, 7)?.is_nan() && r_hat(&[1.0; 20], 2)?.is_nan());
    assert!(r_hat(&draws, 2).is_err() && r_hat(&draws, 0).is_err());
    Ok(())
}
