//! Carrying out a plan, a row at a time.

use super::plan::{Plan, Rotation, Step};
use crate::batch::Workspace;
use crate::error::Result;
use crate::math::lanes::add_multiple;
use crate::math::{Float, Mask, Pack, Simd, vectorized};

/// The most times that a direction is projected. Each gains all the digits of the precision.
const MOST_PROJECTIONS: usize = 4;

/// What the lanes of a pack are.
#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    /// The same entry of as many factors, which suits short rows.
    Factors,
    /// Consecutive entries of one factor.
    Entries,
}

impl Lanes {
    /// How many factors grow at once.
    #[inline(always)]
    pub fn factors<T: Float>(self) -> usize {
        if self == Self::Factors { T::LANES } else { 1 }
    }

    /// a·b, in every lane of the factor that it belongs to.
    #[inline(always)]
    pub fn dot<T: Float, S: Simd>(self, simd: S, a: &[T], b: &[T]) -> Pack<T, S> {
        let mut sum = Pack::zero(simd);
        for (a, b) in a.chunks_exact(T::LANES).zip(b.chunks_exact(T::LANES)) {
            sum = Pack::load(simd, a).mul_add(Pack::load(simd, b), sum);
        }
        self.total(sum)
    }

    /// Adds up the lanes of each factor.
    #[inline(always)]
    fn total<T: Float, S: Simd>(self, terms: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Factors { terms } else { Pack::splat(terms.simd(), terms.sum()) }
    }

    /// The number of each factor that `data` starts with, in all its lanes.
    #[inline(always)]
    fn load<T: Float, S: Simd>(self, simd: S, data: &[T]) -> Pack<T, S> {
        if self == Self::Factors { Pack::load(simd, data) } else { Pack::splat(simd, data[0]) }
    }

    /// The lanes that entry k has in its pack.
    #[inline(always)]
    fn of_entry<T: Float, S: Simd>(self, simd: S, k: usize) -> Mask<T, S> {
        let step = if self == Self::Factors { 0.0 } else { 1.0 };
        (Pack::count_from(simd, 0) * step).eq((k % T::LANES) as i64 as f64 * step)
    }
}

/// Factors that have some of their rows.
pub struct Growth<T> {
    lanes: Lanes,
    /// The basis vectors. Each is 0 from the entry of the current row on.
    slots: Workspace<T>,
    slot_length: usize,
    /// x = (z, √g), and a pack for each entry of Q x.
    direction: Workspace<T>,
    shadow: Workspace<T>,
    /// γ, in this precision.
    loadings: Vec<T>,
    row: Workspace<T>,
}

impl<T: Float> Growth<T> {
    pub fn new(plan: &Plan, lanes: Lanes) -> Result<Self> {
        let slot_length = (plan.steps.len() * lanes.factors::<T>()).next_multiple_of(T::LANES);
        Ok(Self {
            lanes,
            slots: Workspace::new(plan.slots * slot_length)?,
            slot_length,
            direction: Workspace::new(slot_length)?,
            shadow: Workspace::new(plan.slots * T::LANES)?,
            loadings: vec![T::ZERO; plan.slots],
            row: Workspace::new(slot_length)?,
        })
    }

    /// The next row of each factor, from its group's first column to its diagonal:
    ///
    /// ```text
    /// row = Qᵀγ + s · u        u = (x − QᵀQ x) / its length        x = (z, √g)
    /// ```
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
        let mut slots = Slots { data: &mut self.slots, stride: self.slot_length, length };
        let (x, row) = (&mut self.direction[..length], &mut self.row[..length]);
        let shadow = &mut self.shadow[..step.basis.len() * T::LANES];
        let loadings = &mut self.loadings[..step.basis.len()];
        loadings.iter_mut().zip(&step.loadings).for_each(|(out, &loading)| *out = T::of(loading));
        vectorized!(|simd| {
            let diagonal = lanes.of_entry(simd, step.earlier);
            slots.change_basis(simd, step);
            match step.is_random() {
                true => concatenate(
                    &normals[..length],
                    entries - factors,
                    lanes.load(simd, roots),
                    diagonal,
                    x,
                ),
                false => x.fill(T::ZERO),
            }
            let scale = slots.project(simd, lanes, &step.basis, x, shadow);
            // Where x has no length left, u is the row's own axis.
            let axis = (diagonal & scale.eq(0.0)).select_or_zero(scale.constant(1.0));
            let mut squares = Pack::zero(simd);
            for at in (0..length).step_by(T::LANES) {
                let (projection, center) = slots.combine(simd, &step.basis, shadow, loadings, at);
                let mut u = (Pack::load(simd, &x[at..][..T::LANES]) - projection) * scale;
                if at + T::LANES == length {
                    u += axis;
                }
                let entries = u.mul_add(step.spread, center);
                squares = entries.mul_add(entries, squares);
                u.store(&mut slots.get_mut(step.innovation)[at..][..T::LANES]);
                entries.store(&mut row[at..][..T::LANES]);
            }
            finish_row(lanes.total(squares), diagonal, row);
        });
        &self.row[..entries]
    }

    /// Clears what the last group left in the first `length` numbers of each vector.
    fn start_group(&mut self, length: usize) {
        let length = length.next_multiple_of(T::LANES);
        for slot in self.slots.chunks_exact_mut(self.slot_length) {
            slot[..length].fill(T::ZERO);
        }
    }
}

/// The basis vectors, as far as the current row reaches.
struct Slots<'a, T> {
    data: &'a mut [T],
    stride: usize,
    length: usize,
}

impl<T: Float> Slots<'_, T> {
    #[inline(always)]
    fn range(&self, slot: usize) -> std::ops::Range<usize> {
        slot * self.stride..slot * self.stride + self.length
    }

    #[inline(always)]
    fn get(&self, slot: usize) -> &[T] {
        &self.data[self.range(slot)]
    }

    #[inline(always)]
    fn get_mut(&mut self, slot: usize) -> &mut [T] {
        let range = self.range(slot);
        &mut self.data[range]
    }

    /// Turns the basis of a step's parent into that of its neighbours.
    #[inline(always)]
    fn change_basis<S: Simd>(&mut self, simd: S, step: &Step) {
        for &[from, to] in &step.copies {
            self.data.copy_within(self.range(from), to * self.stride);
        }
        for &Rotation { pair: [a, b], cos, sin } in &step.rotations {
            let ranges = [self.range(a), self.range(b)];
            let [a, b] = self.data.get_disjoint_mut(ranges).expect("a rotation has two slots");
            for (a, b) in a.chunks_exact_mut(T::LANES).zip(b.chunks_exact_mut(T::LANES)) {
                let (x, y) = (Pack::load(simd, a), Pack::load(simd, b));
                x.mul_add(cos, y * sin).store(a);
                x.mul_add(-sin, y * cos).store(b);
            }
        }
    }

    /// Writes Q x to `shadow`, and returns 1/‖x − QᵀQ x‖, or 0 if nothing is left of x.
    ///
    /// Where most of x cancels, the rest would pass on the errors of Q enlarged. So that rest takes
    /// the place of x, and is projected again. Each factor decides this by itself.
    #[inline(always)]
    fn project<S: Simd>(
        &self,
        simd: S,
        lanes: Lanes,
        basis: &[usize],
        x: &mut [T],
        shadow: &mut [T],
    ) -> Pack<T, S> {
        let mut projections = 0;
        loop {
            let mut removed = Pack::zero(simd);
            for (&slot, out) in basis.iter().zip(shadow.chunks_exact_mut(T::LANES)) {
                let along = lanes.dot(simd, self.get(slot), x);
                removed = along.mul_add(along, removed);
                along.store(out);
            }
            let rest = lanes.dot(simd, x, x) - removed;
            let cancels = rest.lt(removed * 1.5);
            projections += 1;
            if !cancels.any() || projections == MOST_PROJECTIONS {
                return (!cancels & rest.gt(T::TINY)).select_or_zero(1.0 / rest.sqrt());
            }
            for (&slot, along) in basis.iter().zip(shadow.chunks_exact(T::LANES)) {
                add_multiple(cancels.select_or_zero(-Pack::load(simd, along)), self.get(slot), x);
            }
        }
    }

    /// One pack of Qᵀ `shadow` and of Qᵀ `loadings`.
    #[inline(always)]
    fn combine<S: Simd>(
        &self,
        simd: S,
        basis: &[usize],
        shadow: &[T],
        loadings: &[T],
        at: usize,
    ) -> (Pack<T, S>, Pack<T, S>) {
        let [mut projection, mut center] = [Pack::zero(simd); 2];
        for ((&slot, along), &loading) in
            basis.iter().zip(shadow.chunks_exact(T::LANES)).zip(loadings)
        {
            let q = Pack::load(simd, &self.data[slot * self.stride + at..][..T::LANES]);
            projection = q.mul_add(Pack::load(simd, along), projection);
            center = q.mul_add(Pack::splat(simd, loading), center);
        }
        (projection, center)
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

/// Gives a row length 1, by one step of Newton's method, and a diagonal entry that is a normal
/// number. Rotations wear the basis a little, and a long band would carry that into the lengths.
#[inline(always)]
fn finish_row<T: Float, S: Simd>(squares: Pack<T, S>, diagonal: Mask<T, S>, row: &mut [T]) {
    let (whole, last) = row.split_at_mut(row.len() - T::LANES);
    let correction = squares.mul_add(-0.5, 1.5);
    scale_by(correction, whole);
    let entries = Pack::load(squares.simd(), last) * correction;
    diagonal.select(entries.max(T::TINY).min(1.0), entries).store(last);
}

/// x ← a · x.
#[inline(always)]
pub fn scale_by<T: Float, S: Simd>(a: Pack<T, S>, x: &mut [T]) {
    for x in x.chunks_exact_mut(T::LANES) {
        (a * Pack::load(a.simd(), x)).store(x);
    }
}
