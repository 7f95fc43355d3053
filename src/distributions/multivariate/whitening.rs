//! y = L⁻¹(x − μ), with one vector in each lane.

use std::f64::consts::LN_2;

use super::Multivariate;
use crate::batch::{BLOCK, BroadcastIndex, Context, Traversal, Violation, Workspace};
use crate::error::Result;
use crate::family::Values;
use crate::linalg::thresholds::SOLVE_SIDE_BY_SIDE;
use crate::linalg::{Matrix, Order, solve, solve_side_by_side};
use crate::math::lanes::dot;
use crate::math::{Float, Pack, hypot, lanewise, vectorized};

/// The groups of vectors that are worth a block of their own, in which they share their factor.
const FEW_GROUPS: usize = 4;

/// The results in a block: `count` of them, `spacing` apart.
#[derive(Clone, Copy)]
pub(super) struct Positions {
    pub first: usize,
    pub spacing: usize,
    pub count: usize,
}

impl Positions {
    /// The position of result `i` of the block.
    pub fn of(self, i: usize) -> usize {
        self.first + i * self.spacing
    }

    /// Sets `offsets` to this block's in an operand, and says whether it had to. Those of an operand
    /// that never changes are kept from an earlier block, so there may be more than `count` of them.
    /// For a spacing of 1, `index` must be at the block's first result.
    pub fn update(self, index: &mut BroadcastIndex, offsets: &mut Vec<usize>) -> bool {
        if index.is_constant() && offsets.len() >= self.count {
            return false;
        } else if self.spacing == 1 {
            index.steps(self.count, offsets);
            return true;
        }
        offsets.clear();
        let stride = index.stride_across(self.spacing);
        let mut offset_of = |i| {
            index.seek(self.of(i));
            index.step()
        };
        match (stride, offset_of(0)) {
            (Some(stride), first) => offsets.extend((0..self.count).map(|i| first + i * stride)),
            _ => offsets.extend((0..self.count).map(offset_of)),
        }
        true
    }
}

/// One thread's reading of values, a block at a time.
pub(super) struct Whitener<'a, T: Float> {
    family: &'a Multivariate<T>,
    values: &'a Values<'a, T>,
    pub block: Positions,
    value_index: BroadcastIndex,
    loc_index: BroadcastIndex,
    factor_index: BroadcastIndex,
    /// For each vector of the block: where it and its mean start, and the number of its factor.
    starts: Vec<usize>,
    loc_starts: Vec<usize>,
    pub factor_numbers: Vec<usize>,
    shares_factor: bool,
    /// For each group of vectors, a pack for each entry of μ, of L unless it is shared, and of y.
    locs: Workspace<T>,
    factors: Workspace<T>,
    y: Workspace<T>,
    /// ‖y‖² of each lane. It is not finite if it overflows, or the value is not finite.
    pub squares: Vec<T>,
    /// Whether all of those are finite.
    pub is_ordinary: bool,
    /// ln ‖y‖ of the lanes whose square is not finite.
    ln_lengths: Vec<f64>,
}

impl<'a, T: Float> Whitener<'a, T> {
    pub fn new(family: &'a Multivariate<T>, values: &'a Values<'a, T>, first: usize) -> Self {
        Self::along(family, values, &Traversal::natural(values.shape), first)
    }

    /// For the results from number `first` of a `traversal` on.
    pub fn along(
        family: &'a Multivariate<T>,
        values: &'a Values<'a, T>,
        traversal: &Traversal,
        first: usize,
    ) -> Self {
        Self {
            family,
            values,
            block: Positions { first, spacing: 1, count: 0 },
            value_index: traversal.index(&values.events.layout, first),
            loc_index: traversal.index(&family.loc.layout.outer(1), first),
            factor_index: traversal.index(&family.factors, first),
            starts: Vec::new(),
            loc_starts: Vec::new(),
            factor_numbers: Vec::new(),
            shares_factor: true,
            locs: Workspace::default(),
            factors: Workspace::default(),
            y: Workspace::default(),
            squares: Vec::new(),
            is_ordinary: true,
            ln_lengths: Vec::new(),
        }
    }

    /// Whitens the first `length` results, and calls `visit` after each block with the places of
    /// its results among them. They may be spaced, so that a block shares its factor.
    pub fn for_each_block(
        &mut self,
        cx: &Context,
        length: usize,
        mut visit: impl FnMut(&mut Self, Positions),
    ) -> Result<()> {
        let first = self.block.first;
        // Small factors can lie side by side instead, unless each has many vectors.
        let fewest = if self.family.dim > SOLVE_SIDE_BY_SIDE { 2 } else { FEW_GROUPS * T::LANES };
        let spacing = self.factor_period().filter(|&it| it <= length / fewest).unwrap_or(1);
        for start in 0..spacing {
            self.block = Positions { first: first + start, spacing, count: 0 };
            let mut next = start;
            while next < length {
                let count = self.next_block(cx, (length - next).div_ceil(spacing))?;
                visit(self, Positions { first: next, spacing, count });
                next += count * spacing;
            }
        }
        Ok(())
    }

    /// After how many results the factors come round again, if neighbours have different ones
    /// that take longer to gather than spaced vectors do.
    pub fn factor_period(&self) -> Option<usize> {
        let takes_turns = self.family.dim > 4 && self.factor_index.stride() != 0;
        self.factor_index.period().filter(|_| takes_turns)
    }

    /// Whitens the next block, of at most `most` vectors, and returns how many it has.
    pub fn next_block(&mut self, cx: &Context, most: usize) -> Result<usize> {
        let dim = self.family.dim;
        self.block.first += self.block.count * self.block.spacing;
        let count = self.choose_factors(most);
        self.block.count = count;
        self.block.update(&mut self.value_index, &mut self.starts);
        if self.block.update(&mut self.loc_index, &mut self.loc_starts) {
            self.locs.gather(self.family.loc.data(), &self.loc_starts, dim);
        }
        let mut room = std::mem::take(&mut self.y);
        let (y, locs) =
            (room.gather(self.values.events.data, &self.starts[..count], dim), &self.locs);
        lanewise!(y, |y, locs| y - locs);
        self.solve(cx, Order::Forward, y);
        self.squares.resize(count.next_multiple_of(T::LANES), T::ZERO);
        sum_squares(y, &mut self.squares);
        self.y = room;
        let squares = self.squares.iter();
        self.is_ordinary = vectorized!(
            |_simd| squares.fold(true, |all, &square| all & (square <= T::of(T::HUGE)))
        );
        if !self.is_ordinary {
            if self.values.checks.validate {
                self.refuse_nan()?;
            }
            self.redo_overflows(cx);
        }
        Ok(count)
    }

    /// For each group of the block, a pack for each entry of y.
    pub fn y(&mut self) -> &mut [T] {
        &mut self.y[..self.squares.len() * self.family.dim]
    }

    /// Solves with the block's factors, for as many vectors in some `groups`.
    pub fn solve(&self, cx: &Context, order: Order, groups: &mut [T]) {
        let (dim, first) = (self.family.dim, self.family.factor(self.factor_numbers[0]));
        match self.shares_factor {
            true => solve(cx, Matrix::square(first, dim), order, groups),
            false => solve_side_by_side(dim, &self.factors, order, groups),
        }
    }

    /// Finds the factors of a block of at most `most` vectors, and returns how many it has.
    fn choose_factors(&mut self, most: usize) -> usize {
        let (dim, index) = (self.family.dim, &mut self.factor_index);
        let fitting = |size: usize| (2 * BLOCK).div_ceil(size).next_multiple_of(T::LANES);
        let most = most.min(fitting(dim).max(FEW_GROUPS * T::LANES));
        let (number, sharing) = if self.block.spacing > 1 {
            index.seek(self.block.first);
            (index.step(), most)
        } else {
            index.clone().run(if index.stride() == 0 { most } else { 1 })
        };
        self.shares_factor = dim > SOLVE_SIDE_BY_SIDE || sharing >= most.min(FEW_GROUPS * T::LANES);
        if self.shares_factor {
            index.run(sharing);
            self.factor_numbers.clear();
            self.factor_numbers.resize(sharing, number);
        } else {
            index.steps(most.min(fitting(dim * dim)), &mut self.factor_numbers);
            let starts: Vec<usize> = self.factor_numbers.iter().map(|it| it * dim * dim).collect();
            self.factors.gather(self.family.scale_tril.data(), &starts, dim * dim);
        }
        self.factor_numbers.len()
    }

    /// x − μ or a partial sum can overflow although y does not, and ln ‖y‖ is in range even where
    /// y is not. So those vectors are solved again, for ever smaller fractions of x − μ.
    #[cold]
    fn redo_overflows(&mut self, cx: &Context) {
        const BITS: i32 = 40;
        const FRACTION: f64 = 1.0 / (1_u64 << BITS) as f64;
        let (dim, count, locs) = (self.family.dim, self.block.count, &self.locs);
        let mut room = Workspace::default();
        let residuals = room.gather(self.values.events.data, &self.starts[..count], dim);
        lanewise!(residuals, |residuals, locs| residuals * FRACTION - locs * FRACTION);
        let length =
            |packs: &[T], i| places::<T>(dim, i).map(|at| packs[at].wide()).fold(0.0, hypot);
        let mut left: Vec<_> =
            (0..count).filter(|&i| !(self.squares[i] <= T::of(T::HUGE))).collect();
        self.ln_lengths.resize(count, 0.0);
        let mut exponent = BITS;
        while !left.is_empty() {
            let mut parts = residuals.to_vec();
            self.solve(cx, Order::Forward, &mut parts);
            left.retain(|&i| {
                places::<T>(dim, i)
                    .for_each(|at| self.y[at] = T::of(libm::scalbn(parts[at].wide(), exponent)));
                self.ln_lengths[i] = libm::log(length(&parts, i)) + f64::from(exponent) * LN_2;
                let can_shrink = (T::TINY / FRACTION..=T::HUGE).contains(&length(residuals, i));
                can_shrink && !self.ln_lengths[i].is_finite()
            });
            lanewise!(residuals, |residuals| residuals * FRACTION);
            exponent += BITS;
        }
        sum_squares(&self.y[..residuals.len()], &mut self.squares);
    }

    /// ln ‖y‖ of a vector whose [`length`](Self::length) is infinite.
    pub fn ln_of_infinite_length(&self, i: usize) -> f64 {
        // `min` takes NaN to ∞.
        self.ln_lengths[i].min(f64::INFINITY)
    }

    /// ‖y‖ of one vector, in `f64`: ∞ if y or the value is infinite, and NaN if the value has one.
    pub fn length(&self, i: usize) -> f64 {
        if self.squares[i] <= T::of(T::HUGE) {
            return self.squares[i].wide().sqrt();
        } else if self.first_nan(self.starts[i]).is_some() {
            return f64::NAN;
        }
        let entries = places::<T>(self.family.dim, i).map(|at| self.y[at].wide());
        let length = entries.fold(0.0, hypot);
        if length.is_nan() { f64::INFINITY } else { length }
    }

    fn first_nan(&self, start: usize) -> Option<usize> {
        self.values.events.data[start..][..self.family.dim].iter().position(|x| x.wide().is_nan())
    }

    /// If the block holds a NaN, names the first of all, which a spaced block may have passed over.
    #[cold]
    fn refuse_nan(&self) -> Result<()> {
        if self.starts.iter().all(|&start| self.first_nan(start).is_none()) {
            return Ok(());
        }
        let mut index = self.values.events.layout.index(self.values.shape, 0);
        let mut nans = (0..).filter_map(|position| Some((position, self.first_nan(index.step())?)));
        let (position, j) = nans.next().expect("the block has one");
        let violation = Violation::entry(&[j], f64::NAN, "fill or drop missing values first");
        Err(self.values.refuse(position, violation))
    }
}

/// Where the entries of vector number `i` are among the packs of a block.
fn places<T: Float>(dim: usize, i: usize) -> impl Iterator<Item = usize> {
    (0..dim).map(move |k| (i / T::LANES * dim + k) * T::LANES + i % T::LANES)
}

/// Σₖ yₖ², for each lane of some `groups`.
pub(super) fn sum_squares<T: Float>(groups: &[T], out: &mut [T]) {
    let size = groups.len() / (out.len() / T::LANES);
    vectorized!(|simd| for (packs, out) in groups.chunks(size).zip(out.chunks_mut(T::LANES)) {
        let mut total = Pack::zero(simd);
        // Runs are added apart, so that a long sum is as good as a short one.
        for run in packs.chunks(128 * T::LANES) {
            total += dot(simd, run, run);
        }
        total.store(out);
    });
}
