//! Telling from a Cholesky factor, in O(d²), that a matrix is far from singular.
//!
//! The smallest pivot will not do: it can overstate the smallest eigenvalue hundreds of times.

use std::f64::consts::E;

use super::{PanelMatrix, margin};
use crate::batch::{Context, Workspace};
use crate::math::lanes::dot;
use crate::math::{Float, vectorized};
use crate::random::{Owner, Purpose, Reader, Stream};

/// Two packs of fixed normal vectors b, and room to solve with them.
///
/// ‖U⁻ᵀb‖² is at least (v·b)²/λ, where λ is the smallest eigenvalue of UᵀU and v its eigenvector.
/// So λ times the mean over the lanes is at least a χ² variate over its degrees of freedom.
#[derive(Default)]
pub(super) struct Probes<T> {
    vectors: Workspace<T>,
    solved: Workspace<T>,
}

impl<T: Float> Probes<T> {
    /// That variate has a degree for each lane, of the first pack or of both. The chance that either
    /// is below its 1/SAFETY is under 1e-8.
    const SAFETY: [f64; 2] = if T::LANES == 16 { [24.0, 7.0] } else { [256.0, 24.0] };

    /// Whether UᵀU is all but sure to have no eigenvalue below `floor`. `inverse_diagonal` is 1/Uₖₖ.
    pub fn rule_out_eigenvalue_below(
        &mut self,
        cx: &Context,
        floor: f64,
        upper: &PanelMatrix<T>,
        inverse_diagonal: &[T],
    ) -> bool {
        let size = upper.panel_size();
        if self.vectors.is_empty() {
            let stream = Stream::new(0.into(), Owner::SHARED, Purpose::Probe);
            self.vectors.grow(2 * size);
            self.solved.grow(size);
            self.vectors.copy_from_slice(&Reader::normal(stream, 0).take(2 * size)[..2 * size]);
        }
        // The second pack is solved with only if the first leaves a doubt.
        let (mut squares, mut lanes) = (0.0, 0);
        self.vectors.chunks_exact(size).zip(Self::SAFETY).any(|(vectors, safety)| {
            self.solved.copy_from_slice(vectors);
            upper.solve(cx, inverse_diagonal, &mut self.solved);
            squares += sum_of_squares(&self.solved[..upper.dim() * T::LANES]);
            lanes += T::LANES;
            // The normals have a variance of ½.
            2.0 * squares / lanes as f64 * floor * safety < 1.0
        })
    }
}

fn sum_of_squares<T: Float>(packs: &[T]) -> f64 {
    vectorized!(|simd| dot(simd, packs, packs).sum().wide())
}

/// Finds the factors L, with rows of length 1, whose product will be positive definite after it has
/// been rounded to `T`, and its eigenvalues have been `moved` by at most some further amount. The
/// products of the others have to be factored to tell.
pub struct ConditionScreen<T> {
    dim: usize,
    probes: Probes<T>,
    inverse_diagonal: Vec<T>,
}

impl<T: Float> ConditionScreen<T> {
    pub fn new(dim: usize) -> Self {
        Self { dim, probes: Probes::default(), inverse_diagonal: Vec::new() }
    }

    /// The Π Lₖₖ above which a product is certainly safe. The other eigenvalues add up to at most d,
    /// so their product is below e, and the smallest is above det/e.
    pub fn safe_diagonal_product(&self, moved: f64) -> T {
        T::of((E * (margin::<T>(self.dim) + 2.0 * margin::<f64>(self.dim) + moved)).sqrt())
    }

    /// Whether the factor whose transpose is `upper` is safe.
    pub fn passes(&mut self, cx: &Context, upper: &PanelMatrix<T>, moved: f64) -> bool {
        let diagonal = (0..self.dim).map(|k| upper.get(k, k));
        if diagonal.clone().fold(T::ONE, |product, entry| product * entry)
            > self.safe_diagonal_product(moved)
        {
            return true;
        }
        self.inverse_diagonal.clear();
        self.inverse_diagonal.extend(diagonal.map(|entry| T::ONE / entry));
        // Rounding errors have mixed signs, so they move one eigenvalue by far less than their bound.
        let rounding = (2.0 + (self.dim as f64).sqrt() / 3.0) * T::EPSILON / 2.0;
        let floor = margin::<f64>(self.dim) + rounding + moved;
        self.probes.rule_out_eigenvalue_below(cx, floor, upper, &self.inverse_diagonal)
    }
}
