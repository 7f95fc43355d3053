//! A repair that is still valid when it is written with few decimals.

use super::nearest::{meets_floor, repair};
use super::problem::{Problem, refusal};
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::error::{Defect, Error, Result};
use crate::linalg::Dense;
use crate::support::{Bounds, pairs};

#[derive(Clone, Copy)]
pub struct Decimals(pub u32);

impl Decimals {
    /// Rounds the bounds inward, so that rounding an entry keeps it within them.
    pub fn narrow(self, bounds: &mut Bounds) -> Result<()> {
        for [i, j] in pairs(bounds.dim()) {
            let [lower, upper] = bounds.range(i, j);
            let mut inward = [self.at_least(lower), 0.0 - self.at_least(-upper)];
            // A value that went through arithmetic or through `f32` still has its few decimals.
            let near = self.round(lower);
            if lower == upper && ((near - lower).abs() < 1e-15 || f64::from(near as f32) == lower) {
                inward = [near; 2];
            }
            if inward[0] > inward[1] {
                let (name, rule) = match lower == upper {
                    true => ("matrix", "it is fixed, so round it first, or raise decimals"),
                    false => ("lower", "no rounded number lies within the bounds: raise decimals"),
                };
                return Err(refusal(name, [i, j], lower, Defect::Rule(rule)));
            }
            bounds.set([i, j], inward);
        }
        Ok(())
    }

    /// Raises the floor of a repair until its rounded result meets `min_eigenvalue`. That ends,
    /// since rounding moves an eigenvalue by less than half a unit for each variable.
    pub fn repair(self, cx: &Context, problem: &Problem, min_eigenvalue: f64) -> Result<Dense> {
        let mut floor = min_eigenvalue;
        loop {
            let mut matrix = match repair(cx, problem, floor) {
                Err(Error::Conflict(_)) if floor > min_eigenvalue => break,
                matrix => matrix?,
            };
            matrix.data.iter_mut().for_each(|entry| *entry = self.round(*entry));
            if meets_floor(cx, &matrix, min_eigenvalue)? {
                return Ok(matrix);
            }
            let shortfall = (min_eigenvalue - Spectrum::of(cx, matrix)?.values[0]).max(0.0);
            floor = (floor + 1.25 * shortfall + 0.125 / self.scale()).min(1.0);
        }
        let rule = "the fixed entries and bounds leave too little room for so coarse a rounding: \
                    raise decimals, or free some of them";
        let value = f64::from(self.0);
        Err(Error::Invalid { name: "decimals", index: Vec::new(), measure: "is", value, rule })
    }

    fn scale(self) -> f64 {
        10u64.pow(self.0) as f64
    }

    /// The number that the nearest decimal is read as. Adding 0 turns −0 into 0.
    fn round(self, value: f64) -> f64 {
        (value * self.scale()).round() / self.scale() + 0.0
    }

    fn at_least(self, value: f64) -> f64 {
        let near = self.round(value);
        if near >= value { near } else { self.round(near + 1.0 / self.scale()) }
    }
}
