//! Every distribution type behind one interface, so that a test can loop over them.

use std::fmt::Debug;

use elliptope::*;
use rand::Rng;
use rand::distr::Distribution;

/// What the tests need of `f32` and `f64`.
pub trait Float: Real + Debug + Into<f64> {
    /// The documented accuracy.
    const TOLERANCE: f64;

    fn near(x: f64) -> Self;
    fn from_word(bits: u64) -> Self;
}

impl Float for f32 {
    const TOLERANCE: f64 = 1e-5;

    fn near(x: f64) -> Self {
        x as f32
    }

    fn from_word(bits: u64) -> Self {
        Self::from_bits((bits >> 32) as u32)
    }
}

impl Float for f64 {
    const TOLERANCE: f64 = 1e-12;

    fn near(x: f64) -> Self {
        x
    }

    fn from_word(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}

pub fn narrow<T: Float>(numbers: &[f64]) -> Vec<T> {
    numbers.iter().map(|&x| T::near(x)).collect()
}

pub fn widen<T: Float>(numbers: &[T]) -> Vec<f64> {
    numbers.iter().map(|&x| x.into()).collect()
}

/// What an output holds before a call.
pub const UNTOUCHED: f64 = -7.0;

pub fn blank<T: Float>(length: usize) -> Vec<T> {
    vec![T::near(UNTOUCHED); length]
}

/// The `length` numbers that a call writes.
#[track_caller]
pub fn written<T: Float>(length: usize, call: impl FnOnce(&mut [T]) -> Result<()>) -> Vec<T> {
    let mut out = blank(length);
    call(&mut out).unwrap();
    out
}

/// Makes a test in each precision from each generic function.
macro_rules! in_both_precisions {
    ($($test:ident),* $(,)?) => {
        mod single {
            $(#[test] fn $test() { super::$test::<f32>() })*
        }
        mod double {
            $(#[test] fn $test() { super::$test::<f64>() })*
        }
    };
}

pub(crate) use in_both_precisions;

pub const CLASSES: &[&str] = &[
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Exponential",
    "LogNormal",
    "LKJCholesky",
    "LKJ",
    "LKJCholeskyCov",
    "LKJCov",
    "Wishart",
    "InverseWishart",
    "ConditionalLKJ",
    "MultivariateNormal",
    "MultivariateStudentT",
    "Categorical",
    "OneHotCategorical",
    "RelaxedOneHotCategorical",
    "ExpRelaxedCategorical",
];

/// A matrix with this `variance` all along its diagonal, and ½ off it.
pub fn equicorrelated<T: Float>(dim: usize, variance: T) -> Vec<T> {
    (0..dim * dim).map(|at| if at % (dim + 1) == 0 { variance } else { T::near(0.5) }).collect()
}

/// The lower triangle of [`equicorrelated`].
pub fn factor<T: Float>(dim: usize, diagonal: T) -> Vec<T> {
    let entries = equicorrelated(dim, diagonal).into_iter().enumerate();
    entries.map(|(at, entry)| if at % dim > at / dim { T::near(0.0) } else { entry }).collect()
}

/// The parameters of any class.
#[derive(Clone, Debug)]
pub struct Parameters<T> {
    pub dim: usize,
    /// The scale, rate, concentration or temperature.
    pub scalar: T,
    /// The other parameter of a scale law that has two.
    pub shape: T,
    pub prior_scales: Vec<T>,
    pub df: T,
    /// A Wishart law's scale or center.
    pub matrix: Vec<T>,
    pub known: Vec<T>,
    pub loc: Vec<T>,
    pub scale_tril: Vec<T>,
    pub weights: Vec<T>,
    pub weights_are_logits: bool,
}

impl<T: Float> Parameters<T> {
    /// Unremarkable ones, with `size` rows or categories. The first and last are impossible.
    pub fn ordinary(size: usize) -> Self {
        let weight = |j| if j == 0 || j == size - 1 { 0.0 } else { 1.0 + (j % 3) as f64 };
        Self {
            dim: size,
            scalar: T::near(1.5),
            shape: T::near(1.25),
            prior_scales: vec![T::near(2.0)],
            df: T::near(size as f64 + 1.5),
            matrix: equicorrelated(size, T::near(1.0)),
            known: star(size, T::near(0.5)),
            loc: vec![T::near(-1.0); size],
            scale_tril: factor(size, T::near(2.0)),
            weights: (0..size).map(|j| T::near(weight(j))).collect(),
            weights_are_logits: false,
        }
    }

    pub fn build(&self, class: &str) -> Result<Box<dyn Subject<T>>> {
        let (dim, scalar, weights) = (self.dim, self.scalar, &self.weights[..]);
        let prior: Result<Vec<_>> = self.prior_scales.iter().map(|&s| HalfCauchy::new(s)).collect();
        macro_rules! weighted {
            ($name:ident $(, $temperature:ident)?) => {
                Box::new(match self.weights_are_logits {
                    true => $name::from_logits($($temperature,)? weights)?,
                    false => $name::new($($temperature,)? weights)?,
                })
            };
        }
        Ok(match class {
            "HalfCauchy" => Box::new(HalfCauchy::new(scalar)?),
            "HalfNormal" => Box::new(HalfNormal::new(scalar)?),
            "HalfStudentT" => Box::new(HalfStudentT::new(self.shape, scalar)?),
            "Exponential" => Box::new(Exponential::new(scalar)?),
            "LogNormal" => Box::new(LogNormal::new(self.shape, scalar)?),
            "LKJCholesky" => Box::new(LKJCholesky::new(dim, scalar)?),
            "LKJ" => Box::new(LKJ::new(dim, scalar)?),
            "LKJCholeskyCov" => Box::new(LKJCholeskyCov::new(dim, scalar, &prior?)?),
            "LKJCov" => Box::new(LKJCov::new(dim, scalar, &prior?)?),
            "Wishart" => Box::new(Wishart::new(self.df, &self.matrix)?),
            "InverseWishart" => Box::new(InverseWishart::new(self.df, &self.matrix)?),
            "ConditionalLKJ" => Box::new(ConditionalLKJ::new(dim, &self.known, scalar)?),
            "MultivariateNormal" => Box::new(MultivariateNormal::new(&self.loc, &self.scale_tril)?),
            "MultivariateStudentT" => {
                Box::new(MultivariateStudentT::new(self.df, &self.loc, &self.scale_tril)?)
            }
            "Categorical" => weighted!(Categorical),
            "OneHotCategorical" => weighted!(OneHotCategorical),
            "RelaxedOneHotCategorical" => weighted!(RelaxedOneHotCategorical, scalar),
            "ExpRelaxedCategorical" => weighted!(ExpRelaxedCategorical, scalar),
            _ => panic!("no class is called {class}"),
        })
    }
}

/// A matrix in which only the last variable's correlations are known.
pub fn star<T: Float>(dim: usize, correlation: T) -> Vec<T> {
    let is_known = |at: usize| at / dim == dim - 1 && at % dim < dim - 1;
    (0..dim * dim).map(|at| if is_known(at) { correlation } else { T::near(f64::NAN) }).collect()
}

/// Each class with ordinary parameters.
pub fn subjects<T: Float>(
    size: usize,
) -> impl Iterator<Item = (&'static str, Box<dyn Subject<T>>)> {
    CLASSES.iter().map(move |&class| (class, Parameters::ordinary(size).build(class).unwrap()))
}

/// The methods that the classes share. Labels pass as floats.
pub trait Subject<T: Float>: Sync {
    /// The numbers in one draw.
    fn size(&self) -> usize;
    fn set(&self) -> Support;
    fn fill(&self, seed: Seed, start: u64, out: &mut [T]) -> Result<()>;
    fn draw(&self, rng: &mut dyn Rng) -> Vec<T>;
    fn score(&self, values: &[T], out: &mut [T]) -> Result<()>;
    fn score_unchecked(&self, values: &[T], out: &mut [T]) -> Result<()>;
    fn density(&self, values: &[T], out: &mut [T]) -> Result<()>;
    fn gradient(&self, values: &[T], by: Argument, out: &mut [T]) -> Result<()>;

    fn draws(&self, seed: u64, start: u64, count: usize) -> Vec<T> {
        written(count * self.size(), |out| self.fill(seed.into(), start, out))
    }
}

macro_rules! subjects {
    ($($name:ident),*: $size:expr, $as_vector:expr) => {$(
        impl<T: Float> Subject<T> for $name<T> {
            fn size(&self) -> usize {
                let size: fn(&Self) -> usize = $size;
                size(self)
            }

            fn set(&self) -> Support {
                self.support()
            }

            fn fill(&self, seed: Seed, start: u64, out: &mut [T]) -> Result<()> {
                self.sample_into(seed, start, out)
            }

            fn draw(&self, rng: &mut dyn Rng) -> Vec<T> {
                $as_vector(self.sample(rng))
            }

            fn score(&self, values: &[T], out: &mut [T]) -> Result<()> {
                self.log_prob_into(values, out)
            }

            fn score_unchecked(&self, values: &[T], out: &mut [T]) -> Result<()> {
                self.log_prob_unchecked_into(values, out)
            }

            fn density(&self, values: &[T], out: &mut [T]) -> Result<()> {
                self.prob_into(values, out)
            }

            fn gradient(&self, values: &[T], by: Argument, out: &mut [T]) -> Result<()> {
                self.log_prob_grad_into(values, by, out)
            }
        }
    )*};
}

subjects!(HalfCauchy, HalfNormal, HalfStudentT, Exponential, LogNormal: |_| 1, |x| vec![x]);
subjects!(LKJCholesky, LKJ, LKJCholeskyCov, LKJCov: |lkj| lkj.dim().pow(2), Vec::from);
subjects!(Wishart, InverseWishart: |wishart| wishart.dim().pow(2), Vec::from);
subjects!(ConditionalLKJ: |law| law.dim().pow(2), Vec::from);
subjects!(MultivariateNormal, MultivariateStudentT: |law| law.loc().len(), Vec::from);
subjects!(OneHotCategorical, RelaxedOneHotCategorical, ExpRelaxedCategorical: Self::categories, Vec::from);

fn labels<T: Float>(values: &[T]) -> Vec<usize> {
    widen(values).into_iter().map(|x| x as usize).collect()
}

impl<T: Float> Subject<T> for Categorical<T> {
    fn size(&self) -> usize {
        1
    }

    fn set(&self) -> Support {
        self.support()
    }

    fn fill(&self, seed: Seed, start: u64, out: &mut [T]) -> Result<()> {
        let mut labels = vec![usize::MAX; out.len()];
        let result = self.sample_into(seed, start, &mut labels);
        for (out, label) in out.iter_mut().zip(labels).filter(|&(_, label)| label != usize::MAX) {
            *out = T::near(label as f64);
        }
        result
    }

    fn draw(&self, rng: &mut dyn Rng) -> Vec<T> {
        vec![T::near(self.sample(rng) as f64)]
    }

    fn score(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.log_prob_into(&labels(values), out)
    }

    fn score_unchecked(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(values, out)
    }

    fn density(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.prob_into(&labels(values), out)
    }

    fn gradient(&self, values: &[T], _: Argument, out: &mut [T]) -> Result<()> {
        self.log_prob_grad_into(&labels(values), out)
    }
}

/// A generator that gives these words, over and over.
pub struct Words<'a>(std::iter::Cycle<std::slice::Iter<'a, u64>>);

impl<'a> Words<'a> {
    pub fn new(words: &'a [u64]) -> Self {
        Self(words.iter().cycle())
    }
}

impl rand::TryRng for Words<'_> {
    type Error = std::convert::Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        Ok(self.next_u64() as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        Ok(*self.0.next().expect("there is a word"))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
        for bytes in bytes.chunks_mut(8) {
            bytes.copy_from_slice(&self.next_u64().to_le_bytes()[..bytes.len()]);
        }
        Ok(())
    }
}
