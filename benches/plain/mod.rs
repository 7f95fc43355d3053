//! What one would write without this crate: loops over `rand_distr` and the standard library.
//! Nothing here validates, or guards against zeros and tails.

// Each benchmark uses some of them.
#![allow(dead_code)]

macro_rules! plain_loops {
    ($module:ident, $T:ident) => {
        pub mod $module {
            use rand::rngs::SmallRng;
            use rand::{RngExt, SeedableRng};
            use rand_distr::{Distribution, Gamma, Gumbel, StandardNormal};

            /// The Onion method: row k is k normals and the root of a gamma variate, normalised.
            pub struct Onion(Vec<Gamma<$T>>, SmallRng);

            impl Onion {
                pub fn new(dim: usize, eta: $T) -> Self {
                    let gamma = |k| Gamma::new(eta + (dim - 1 - k) as $T / 2.0, 2.0).unwrap();
                    Self((0..dim).map(gamma).collect(), SmallRng::seed_from_u64(7))
                }

                /// Like ours, it writes the zeros too.
                pub fn fill(&mut self, out: &mut [$T]) {
                    let Self(gammas, rng) = self;
                    let dim = gammas.len();
                    for factor in out.chunks_exact_mut(dim * dim) {
                        factor.fill(0.0);
                        factor[0] = 1.0;
                        for (k, row) in factor.chunks_exact_mut(dim).enumerate().skip(1) {
                            let mut squared_length = gammas[k].sample(rng);
                            row[k] = squared_length.sqrt();
                            for z in &mut row[..k] {
                                *z = rng.sample(StandardNormal);
                                squared_length += *z * *z;
                            }
                            let scale = squared_length.sqrt().recip();
                            row[..=k].iter_mut().for_each(|x| *x *= scale);
                        }
                    }
                }
            }

            /// An LKJ factor's log-density, less that of the identity.
            pub fn lkj_log_kernel(dim: usize, eta: $T, factor: &[$T]) -> $T {
                let power = |k| 2.0 * eta + (dim - k) as $T - 3.0;
                (1..dim).map(|k| power(k) * factor[k * dim + k].ln()).sum()
            }

            pub fn softmax(logits: &mut [$T]) {
                let peak = logits.iter().copied().fold($T::MIN, $T::max);
                logits.iter_mut().for_each(|x| *x = (*x - peak).exp());
                let scale = logits.iter().sum::<$T>().recip();
                logits.iter_mut().for_each(|x| *x *= scale);
            }

            pub fn concrete(logits: &[$T], temperature: $T, rng: &mut SmallRng, out: &mut [$T]) {
                let gumbel = Gumbel::new(0.0, 1.0).unwrap();
                for (out, x) in out.iter_mut().zip(logits) {
                    // rand_distr's variate is infinite once in about 1/ε draws.
                    *out = (x + $T::min(gumbel.sample(rng), 50.0)) / temperature;
                }
                softmax(out);
            }
        }
    };
}

plain_loops!(single, f32);
plain_loops!(double, f64);
