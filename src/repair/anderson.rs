//! Anderson's (1965) acceleration of an iteration x ← x + f(x).
//!
//! It takes f to be linear over its last steps, and goes on from the combination of those at which
//! f would be least. For a linear f that is GMRES, and like that it starts afresh when it is full.

use std::iter::zip;

use crate::completion::Pattern;
use crate::linalg::{add_scaled, scale};

/// The steps that it remembers, as far as they fit in so many numbers.
const FEWEST_STEPS: usize = 8;
const MOST_STEPS: usize = 24;
const MEMORY: usize = 1 << 21;
/// A change of f with less than this share outside the earlier ones says nothing new.
const LEAST_NOVELTY: f64 = 1e-6;

#[derive(Default)]
pub struct Anderson {
    /// The last f, and the plain step x + f.
    last: Option<[Vec<f64>; 2]>,
    /// Orthonormal changes of f, each with the change of x + f that goes with it.
    changes: Vec<[Vec<f64>; 2]>,
}

impl Anderson {
    /// The next x, for vectors of the entries of a `pattern`.
    pub fn step(&mut self, pattern: &Pattern, x: &[f64], f: Vec<f64>) -> Vec<f64> {
        let plain: Vec<_> = zip(x, &f).map(|(x, f)| x + f).collect();
        if let Some([mut of_f, mut of_plain]) = self.last.take() {
            let (last_error, error) = (pattern.norm(&of_f), pattern.norm(&f));
            // The last plain step would not have raised the error.
            if !(error <= 2.0 * last_error) && !self.changes.is_empty() {
                self.changes.clear();
                return of_plain;
            }
            add_scaled(&mut of_f, -1.0, &f);
            add_scaled(&mut of_plain, -1.0, &plain);
            self.remember(pattern, of_f, of_plain);
        }
        let mut leap = vec![0.0; x.len()];
        for [of_f, of_plain] in &self.changes {
            add_scaled(&mut leap, -pattern.dot(of_f, &f), of_plain);
        }
        // Where f is flat a leap could be of any length, and the error would not show it.
        let mut next = plain.clone();
        add_scaled(&mut next, (pattern.norm(x) / pattern.norm(&leap)).min(1.0), &leap);
        self.last = Some([f, plain]);
        next
    }

    fn remember(&mut self, pattern: &Pattern, mut of_f: Vec<f64>, mut of_plain: Vec<f64>) {
        if self.changes.len() >= (MEMORY / (2 * pattern.len())).clamp(FEWEST_STEPS, MOST_STEPS) {
            self.changes.clear();
        }
        let whole = pattern.norm(&of_f);
        for earlier in &self.changes {
            let overlap = pattern.dot(&earlier[0], &of_f);
            add_scaled(&mut of_f, -overlap, &earlier[0]);
            add_scaled(&mut of_plain, -overlap, &earlier[1]);
        }
        let novel = pattern.norm(&of_f);
        if novel > LEAST_NOVELTY * whole {
            scale(&mut of_f, novel.recip());
            scale(&mut of_plain, novel.recip());
            self.changes.push([of_f, of_plain]);
        } else {
            self.changes.clear();
        }
    }
}
