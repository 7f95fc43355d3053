//! Timing a cell, and checking its answer.

use std::hint::black_box;
use std::time::Instant;

use elliptope::Result;

/// How a plain loop's answer must resemble ours.
#[derive(Clone, Copy)]
pub enum Agree {
    Closely,
    /// A number is as often more than twice the next, within six standard errors.
    InLaw,
}

type Fill<'a, O> = &'a mut dyn FnMut(&mut [O]);

/// The best time of a call, in seconds, and what it wrote.
fn time<O: Number>(length: usize, fill: Fill<O>) -> (f64, Vec<f64>) {
    let (mut out, start) = (vec![O::default(); length], Instant::now());
    fill(&mut out);
    let (loops, mut best) = ((1e-4 / start.elapsed().as_secs_f64()).ceil(), f64::INFINITY);
    for _ in (0..).take_while(|&repeat| repeat < 2 || start.elapsed().as_millis() < 20) {
        let start = Instant::now();
        (0..loops as usize).for_each(|_| fill(black_box(&mut out)));
        best = best.min(start.elapsed().as_secs_f64() / loops);
    }
    (best, out.into_iter().take(100_000).map(O::wide).collect())
}

pub trait Number: Copy + Default {
    fn wide(self) -> f64;
}

macro_rules! numbers {
    ($($T:ty),*) => {$(
        impl Number for $T {
            fn wide(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(f32, f64, usize);

fn agrees(ours: &[f64], plain: &[f64], agree: Agree) -> bool {
    if let Agree::Closely = agree {
        return ours.iter().zip(plain).all(|(a, b)| (a - b).abs() <= 1e-3 * a.abs().max(1.0));
    }
    let drops =
        |draws: &[f64]| draws.chunks_exact(2).filter(|pair| pair[0] > 2.0 * pair[1]).count();
    drops(ours).abs_diff(drops(plain)) as f64 <= 3.0 * (ours.len() as f64).sqrt()
}

/// A distribution at one size, whose methods each get a line of the table.
pub struct Subject(pub String);

impl Subject {
    /// Times a method that writes `length` numbers.
    pub fn time<O: Number>(
        &self,
        method: &str,
        length: usize,
        ours: impl FnMut(&mut [O]) -> Result<()>,
    ) {
        self.report(method, length, ours, None);
    }

    /// The same beside a plain loop.
    pub fn race<O: Number>(
        &self,
        (method, length, agree): (&str, usize, Agree),
        ours: impl FnMut(&mut [O]) -> Result<()>,
        mut plain: impl FnMut(&mut [O]),
    ) {
        self.report(method, length, ours, Some((agree, &mut plain)));
    }

    fn report<O: Number>(
        &self,
        method: &str,
        length: usize,
        mut ours: impl FnMut(&mut [O]) -> Result<()>,
        plain: Option<(Agree, Fill<O>)>,
    ) {
        let name = format!("{method} {}", self.0);
        if !std::env::args().skip(1).all(|word| word.starts_with('-') || name.contains(&word)) {
            return;
        }
        let (seconds, answer) = time(length, &mut |out| ours(out).unwrap());
        // The density of a large matrix or a long vector may overflow.
        let legal = |x: &f64| x.is_finite() || method == "prob" && *x > 0.0;
        assert!(answer.iter().all(legal), "{name} is not finite");
        let beside = plain.map_or(" |".into(), |(agree, plain)| {
            let (theirs, expected) = time(length, plain);
            assert!(agrees(&answer, &expected, agree), "{name} differs from the plain loop");
            format!("{:.3} | {:.2}×", theirs * 1e6, theirs / seconds)
        });
        println!("| {name} | {:.3} | {beside} |", seconds * 1e6);
    }
}
