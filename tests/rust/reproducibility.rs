//! A draw depends only on its seed and its number.

use elliptope::{ConditionalLKJ, Seed, SpectralCorrelation, WishartCorrelation, instruction_set};
use serde_json::Value;

use crate::subject::*;

in_both_precisions!(
    threads_change_nothing,
    chunks_change_nothing,
    a_seed_is_a_number_or_its_bytes,
    pinned_draws_have_not_changed,
);

fn threads_change_nothing<T: Float>() {
    let pools = [1, 2, 7].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for (class, subject) in subjects::<T>(3).chain(subjects(37)) {
        // Enough work to be shared out.
        let count = 200_003 / subject.size();
        let [one, others @ ..] = pools.each_ref().map(|pool| {
            pool.install(|| {
                let draws = subject.draws(7, 0, count);
                (written(count, |out| subject.score(&draws, out)), draws)
            })
        });
        assert!(others.iter().all(|other| *other == one), "{class}");
    }
}

fn chunks_change_nothing<T: Float>() {
    const FIRST: u64 = (1 << 48) - 300;
    for (class, subject) in subjects::<T>(3).chain(subjects(19)) {
        let chunks = [0, 1, 1, 8, 25, 89, 300]
            .windows(2)
            .flat_map(|ends| subject.draws(7, FIRST + ends[0], (ends[1] - ends[0]) as usize));
        assert!(chunks.eq(subject.draws(7, FIRST, 300)), "{class}");
    }
}

fn a_seed_is_a_number_or_its_bytes<T: Float>() {
    let mut bytes = [0; 32];
    bytes[..8].copy_from_slice(&u64::to_le_bytes(7 << 40));
    assert_eq!(Seed::from(bytes), Seed::from(7 << 40));
    assert_eq!(Seed::from(bytes), Seed::from_rng(&mut Words::new(&[7 << 40, 0, 0, 0])));
    bytes[31] = 1;
    for (class, subject) in subjects::<T>(6) {
        let other = written(50 * subject.size(), |out| subject.fill(bytes.into(), 0, out));
        assert!(other != subject.draws(7 << 40, 0, 50), "{class}");
    }
}

/// `tests/python/promises/test_pinned.py` writes this file, and checks it too, with the copulas.
fn pinned_draws_have_not_changed<T: Float>() {
    let pins: Vec<Value> = serde_json::from_str(include_str!("../pinned.json")).unwrap();
    let (dtype, close) = if size_of::<T>() == 4 { ("float32", 1e-3) } else { ("float64", 1e-10) };
    let pins: Vec<_> =
        pins.iter().filter(|pin| pin["dtype"] == dtype && pin["class"] != "Copula").collect();
    assert!(CLASSES.iter().all(|class| pins.iter().any(|pin| pin["class"] == *class)));

    for pin in pins {
        let draws = widen(&pinned_draws::<T>(pin));

        for (draw, pinned) in draws.iter().rev().zip(numbers(&pin["last"]).iter().rev()) {
            assert!((draw - pinned).abs() <= close * (1.0 + pinned.abs()), "{draw} in {pin}");
        }
        // The portable kernels do not fuse products, so they round differently.
        if instruction_set() != "portable" {
            assert_eq!(pin["checksum"], format!("{:016x}", checksum(&draws)), "{pin}");
        }
    }
}

fn pinned_draws<T: Float>(pin: &Value) -> Vec<T> {
    let (class, parameters) = (pin["class"].as_str().unwrap(), parameters::<T>(&pin["arguments"]));
    let [seed, start, count] = ["seed", "start", "draws"].map(|key| pin[key].as_u64().unwrap());
    // It has no density, and so is no subject.
    if class == "WishartCorrelation" {
        let dist = WishartCorrelation::new(parameters.df, &parameters.matrix).unwrap();
        return written(count as usize * dist.dim().pow(2), |out| {
            dist.sample_into(seed, start, out)
        });
    }
    if class == "SpectralCorrelation" {
        let eigenvalues = narrow::<T>(&numbers(&pin["arguments"]["eigenvalues"]));
        let dist = SpectralCorrelation::new(&eigenvalues).unwrap();
        return written(count as usize * dist.dim().pow(2), |out| {
            dist.sample_into(seed, start, out)
        });
    }
    if let Some(lower) = pin["arguments"]["lower"].as_f64() {
        let dim = pin["arguments"]["known"].as_u64().unwrap() as usize;
        let (known, lower) = (vec![T::near(f64::NAN); dim * dim], [T::near(lower)]);
        let dist = ConditionalLKJ::bounded(dim, &known, parameters.scalar, &lower, &[], 0).unwrap();
        return written(count as usize * dim * dim, |out| dist.sample_into(seed, start, out));
    }
    parameters.build(class).unwrap().draws(seed, start, count as usize)
}

fn checksum(numbers: &[f64]) -> u64 {
    let words = numbers.iter().map(|x| x.to_bits());
    words.fold(0, |sum, bits| (sum ^ bits ^ bits >> 32).wrapping_mul(0x100_0000_01B3))
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().into_iter().flatten().map(|x| x.as_f64().unwrap()).collect()
}

fn matrix<T: Float>(rows: &Value) -> Vec<T> {
    rows.as_array().into_iter().flatten().flat_map(|row| narrow(&numbers(row))).collect()
}

/// Reads the arguments of a Python constructor.
fn parameters<T: Float>(arguments: &Value) -> Parameters<T> {
    let scalar =
        ["scale", "rate", "concentration", "temperature"].map(|key| arguments[key].as_f64());
    let weights_are_logits = arguments["logits"].is_array();
    let rows = arguments["known"].as_array().map_or(&[][..], Vec::as_slice);
    let known = rows.iter().flat_map(|row| row.as_array().unwrap());
    Parameters {
        dim: arguments["dim"].as_u64().map_or(rows.len(), |dim| dim as usize),
        known: known.map(|entry| T::near(entry.as_f64().unwrap_or(f64::NAN))).collect(),
        scalar: T::near(scalar.into_iter().flatten().sum()),
        shape: T::near(arguments["df"].as_f64().or(arguments["loc"].as_f64()).unwrap_or(0.0)),
        prior_scales: narrow(&numbers(&arguments["scale_prior"])),
        df: T::near(arguments["df"].as_f64().unwrap_or(0.0)),
        matrix: matrix(&arguments[if arguments["center"].is_array() { "center" } else { "scale" }]),
        loc: narrow(&numbers(&arguments["loc"])),
        scale_tril: matrix(&arguments["scale_tril"]),
        weights: narrow(&numbers(&arguments[if weights_are_logits { "logits" } else { "probs" }])),
        weights_are_logits,
    }
}
