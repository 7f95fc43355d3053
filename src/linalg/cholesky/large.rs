//! The decision on positive definiteness for a matrix that is large enough to fill packs by itself.

use super::side_by_side::{self, LANES};
use crate::batch::{Context, Cost, Rows, zeroed};
use crate::error::Result;
use crate::linalg::condition::Probes;
use crate::linalg::microkernel::group_of_rows;
use crate::linalg::{PanelMatrix, Triangle, margin};
use crate::math::lanes::scatter_lanes;
use crate::math::{Float, Pack, lanewise, vectorized};

/// Factors one matrix at a time, as R = UᵀU.
pub struct LargeFactorizer {
    dim: usize,
    /// What is taken off the diagonal of every R.
    pub shift: f64,
    upper: PanelMatrix<f64>,
    /// Uₖₖ² − 1, and 1/Uₖₖ.
    pivots_m1: Vec<f64>,
    inverse_diagonal: Vec<f64>,
    /// What scales each row and column to a unit diagonal, with room for whole packs.
    inverse_scales: Vec<f64>,
    probes: Probes<f64>,
    /// For R − δI, and for U⁻ᵀ.
    spare: Option<PanelMatrix<f64>>,
}

/// A slice that starts with a matrix, and whether that is exactly symmetric.
pub type Input<'a, T> = (&'a [T], bool);

impl LargeFactorizer {
    pub fn new(dim: usize) -> Result<Self> {
        Ok(Self {
            dim,
            shift: 0.0,
            upper: PanelMatrix::new(dim)?,
            pivots_m1: zeroed(dim)?,
            inverse_diagonal: zeroed(dim)?,
            inverse_scales: zeroed(dim.next_multiple_of(f64::LANES))?,
            probes: Probes::default(),
            spare: None,
        })
    }

    /// ln det R, or −∞ if it is not positive definite.
    pub fn decide<T: Float>(&mut self, cx: &Context, matrix: Input<T>) -> Result<f64> {
        if !self.factor(cx, matrix)? {
            return Ok(f64::NEG_INFINITY);
        }
        // The other eigenvalues add up to at most d, so their product is below e and the smallest is
        // above det/e. That can make an estimate of it needless.
        let ln_det = self.ln_det();
        let is_far = ln_det > 1.0 + libm::log(4.0 * margin::<f64>(self.dim));
        Ok(if is_far || self.clears_margin(cx, matrix)? { ln_det } else { f64::NEG_INFINITY })
    }

    /// Whether R has a factor.
    fn factor<T: Float>(&mut self, cx: &Context, matrix: Input<T>) -> Result<bool> {
        let variances = matrix.0.iter().step_by(self.dim + 1).map(|variance| variance.wide());
        let scales = &mut self.inverse_scales[..self.dim];
        scales.iter_mut().zip(variances).for_each(|(scale, variance)| *scale = variance);
        if !scales.iter().all(|&variance| variance > 0.0 && variance <= f64::MAX) {
            return Ok(false);
        }
        lanewise!(scales, |scales| 1.0 / scales.sqrt());
        load_scaled(cx, matrix, &self.inverse_scales, self.shift, &mut self.upper)?;
        self.upper.factor(cx, &mut self.pivots_m1, &mut self.inverse_diagonal)
    }

    /// Whether R − δI has one too. Only a matrix that may be near singular is factored again.
    fn clears_margin<T: Float>(&mut self, cx: &Context, matrix: Input<T>) -> Result<bool> {
        let margin = margin::<f64>(self.dim);
        if self.probes.rule_out_eigenvalue_below(cx, margin, &self.upper, &self.inverse_diagonal) {
            return Ok(true);
        }
        let shifted = spare(&mut self.spare, self.dim)?;
        load_scaled(cx, matrix, &self.inverse_scales, self.shift + margin, shifted)?;
        shifted.factor(cx, &mut zeroed(self.dim)?, &mut zeroed(self.dim)?)
    }

    fn ln_det(&mut self) -> f64 {
        let terms = &mut self.pivots_m1;
        lanewise!(terms, |terms| terms.ln_1p());
        terms.iter().sum()
    }

    /// Writes the lower triangle of diag(σ) · Uᵀ.
    pub fn write_cholesky(&self, cx: &Context, out: &mut [f64]) -> Result<()> {
        let (dim, strip) = (self.dim, LANES * self.dim);
        cx.for_each(Rows::new(out, strip), Cost::stream::<f64>(2 * strip), |first, run, _| {
            for (top, out) in (first * LANES..).step_by(LANES).zip(run.data.chunks_mut(strip)) {
                let width = dim.min(top + LANES);
                scatter_lanes(&self.upper.panel_of(top)[..width * LANES], dim, out);
                vectorized!(|_simd| for (k, row) in (top..).zip(out.chunks_exact_mut(dim)) {
                    let sigma = 1.0 / self.inverse_scales[k];
                    row[..width].iter_mut().for_each(|entry| *entry *= sigma);
                    row[k..width].fill(0.0);
                    row[k] = sigma / self.inverse_diagonal[k];
                });
            }
            Ok(())
        })
    }

    /// Writes R⁻¹ = U⁻¹U⁻ᵀ. This uses up U, whose room holds an `f32` result until it is rounded.
    pub fn invert<T: Float>(&mut self, cx: &Context, out: &mut [T]) -> Result<()> {
        let inverse = spare(&mut self.spare, self.dim)?;
        self.upper.invert_factor(cx, &self.inverse_diagonal, inverse)?;
        if let Some(out) = T::as_wide(out) {
            return inverse.gram(cx, Triangle::Lower, out);
        }
        let wide = &mut self.upper.data[..out.len()];
        inverse.gram(cx, Triangle::Lower, wide)?;
        cx.for_each(Rows::new(out, 1), Cost::stream::<f64>(1), |first, run, _| {
            run.data.iter_mut().zip(&wide[first..]).for_each(|(out, &entry)| *out = T::of(entry));
            Ok(())
        })
    }
}

fn spare(place: &mut Option<PanelMatrix<f64>>, dim: usize) -> Result<&mut PanelMatrix<f64>> {
    Ok(match place {
        Some(panels) => panels,
        none => none.insert(PanelMatrix::new(dim)?),
    })
}

/// Writes the upper triangle of R − (1 + `shift`) · I.
fn load_scaled<T: Float>(
    cx: &Context,
    (data, symmetric): Input<T>,
    inverse_scales: &[f64],
    shift: f64,
    upper: &mut PanelMatrix<f64>,
) -> Result<()> {
    let dim = upper.dim();
    upper.write_upper(cx, 0..dim, |columns, packs| {
        vectorized!(|simd| {
            let (left, width) = (columns.start, columns.len());
            let mirrored = group_of_rows(data, dim, columns.clone(), columns.end);
            let scales = Pack::load(simd, &inverse_scales[left..]);
            for (k, out) in packs.chunks_exact_mut(LANES).enumerate() {
                let mut entries = Pack::load_widened(simd, &data[k * dim + left..]);
                if !symmetric {
                    let lower = side_by_side::entries(simd, mirrored, k);
                    entries = lower + (entries - lower) * 0.5;
                }
                (entries.zero_from(width) * inverse_scales[k] * scales).store(out);
            }
        });
        columns.for_each(|k| packs[k * LANES + k % LANES] = -shift);
    })
}
