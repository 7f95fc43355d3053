//! Carrying out a plan, a row at a time.
//!
//! ```text
//! for each step of the plan:
//!     Q = the basis of its source, rotated to that of its neighbours
//!     x = (z, √g)                           fresh variates, or 0 if the whole row is known
//!     u = (x − QᵀQ x) / its length          the new direction, or else the row's own axis
//!     row = Qᵀγ + s · u                     γ and s are the plan's loadings and spread
//!     keep u, since Q and u together are the basis of this row's clique
//! ```

use super::basis::Vectors;
use super::lanes::LaneLayout;
use super::plan::{Plan, Step};
use crate::batch::Workspace;
use crate::error::Result;
use crate::math::{Float, Mask, Pack, Simd, vectorized};

/// Factors that have some of their rows.
pub struct Growth<T> {
    lanes: LaneLayout,
    /// The basis vectors, `stride` apart.
    vectors: Workspace<T>,
    stride: usize,
    /// x, and its coordinates Q x with a pack for each.
    variates: Workspace<T>,
    coordinates: Workspace<T>,
    /// γ, in this precision.
    loadings: Vec<T>,
    row: Workspace<T>,
}

impl<T: Float> Growth<T> {
    pub fn new(plan: &Plan, lanes: LaneLayout) -> Result<Self> {
        let stride = (plan.steps.len() * lanes.factors::<T>()).next_multiple_of(T::LANES);
        Ok(Self {
            lanes,
            vectors: Workspace::new(plan.vectors * stride)?,
            stride,
            variates: Workspace::new(stride)?,
            coordinates: Workspace::new(plan.vectors * T::LANES)?,
            loadings: vec![T::ZERO; plan.vectors],
            row: Workspace::new(stride)?,
        })
    }

    /// The next row of each factor, from its group's first column to its diagonal.
    ///
    /// `normals` and `roots` start with z and √g, if the step is random. z is loaded in whole packs,
    /// so `normals` must have a pack to spare after it.
    pub fn next_row(&mut self, step: &Step, normals: &[T], roots: &[T]) -> &[T] {
        let (lanes, factors) = (self.lanes, self.lanes.factors::<T>());
        let entries = (step.earlier + 1) * factors;
        let length = entries.next_multiple_of(T::LANES);
        if step.earlier == 0 {
            self.start_group((1 + step.later) * factors);
        }
        let mut vectors = Vectors { data: &mut self.vectors, stride: self.stride, length };
        let (x, row) = (&mut self.variates[..length], &mut self.row[..length]);
        let coordinates = &mut self.coordinates[..step.basis.len() * T::LANES];
        let loadings = &mut self.loadings[..step.basis.len()];
        loadings.iter_mut().zip(&step.loadings).for_each(|(out, &loading)| *out = T::of(loading));
        vectorized!(|simd| {
            let diagonal = lanes.of_entry(simd, step.earlier);
            vectors.change_basis(simd, step);
            if step.is_random() {
                let root = lanes.load(simd, roots);
                concatenate(&normals[..length], entries - factors, root, diagonal, x);
            } else {
                x.fill(T::ZERO);
            }
            let inverse_length = vectors.project(simd, lanes, &step.basis, x, coordinates);
            // The diagonal entry is in the last pack. No earlier row reaches that axis, so it will do as u.
            let has_no_direction = inverse_length.eq(0.0);
            let axis = (diagonal & has_no_direction).select_or_zero(inverse_length.constant(1.0));
            let mut squares = Pack::zero(simd);
            for at in (0..length).step_by(T::LANES) {
                let (projection, known_part) =
                    vectors.combine(simd, &step.basis, coordinates, loadings, at);
                let mut u = (Pack::load(simd, &x[at..][..T::LANES]) - projection) * inverse_length;
                if at + T::LANES == length {
                    u += axis;
                }
                let entries = u.mul_add(step.spread, known_part);
                squares = entries.mul_add(entries, squares);
                u.store(&mut vectors.get_mut(step.direction)[at..][..T::LANES]);
                entries.store(&mut row[at..][..T::LANES]);
            }
            finish_row(lanes.total(squares), diagonal, row);
        });
        &self.row[..entries]
    }

    /// Clears what the last group left in the first `length` numbers of each vector.
    fn start_group(&mut self, length: usize) {
        let length = length.next_multiple_of(T::LANES);
        for vector in self.vectors.chunks_exact_mut(self.stride) {
            vector[..length].fill(T::ZERO);
        }
    }
}

/// Fills `out` with `count` of the `normals`, then `root` in the `diagonal` lanes, then zeros.
#[inline(always)]
fn concatenate<T: Float, S: Simd>(
    normals: &[T],
    count: usize,
    root: Pack<T, S>,
    diagonal: Mask<T, S>,
    out: &mut [T],
) {
    let (simd, last) = (root.simd(), out.len() - T::LANES);
    for (z, out) in normals.chunks_exact(T::LANES).zip(out[..last].chunks_exact_mut(T::LANES)) {
        Pack::load(simd, z).store(out);
    }
    let z = Pack::load(simd, &normals[last..]).zero_from(count - last);
    diagonal.select(root, z).store(&mut out[last..]);
}

/// Gives a row length 1, by one step of Newton's method, and a diagonal entry that has not
/// underflowed. Rotations wear the basis a little, and a long band would carry that into the lengths.
#[inline(always)]
fn finish_row<T: Float, S: Simd>(squares: Pack<T, S>, diagonal: Mask<T, S>, row: &mut [T]) {
    let (whole, last) = row.split_at_mut(row.len() - T::LANES);
    let correction = squares.mul_add(-0.5, 1.5);
    for pack in whole.chunks_exact_mut(T::LANES) {
        (correction * Pack::load(squares.simd(), pack)).store(pack);
    }
    let entries = Pack::load(squares.simd(), last) * correction;
    diagonal.select(entries.max(T::TINY).min(1.0), entries).store(last);
}
