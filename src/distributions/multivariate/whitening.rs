//! y = L⁻¹(x − μ), with one vector in each lane.

use super::Multivariate;
use crate::batch::{BroadcastIndex, Context, Violation, Workspace};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, Simd, hypot, lanewise, vectorized};
use crate::matrix::lanes::{gather_lanes, pack_at};

/// The largest factors that go into lanes too, so that vectors with different ones make one group.
const SIDE_BY_SIDE: usize = 16;
/// The rows that share each load of a solved entry.
const TOGETHER: usize = 4;

/// The factors of a group of vectors.
#[derive(Clone, Copy)]
pub(super) enum Factors<'a, T> {
    Shared(&'a [T]),
    /// A pack for each entry.
    SideBySide(&'a [T]),
}

/// The results in a group: `count` of them, `spacing` apart.
#[derive(Clone, Copy)]
pub(super) struct Positions {
    first: usize,
    spacing: usize,
    count: usize,
}

impl Positions {
    /// Their offsets in an operand. For a spacing of 1, `index` must be at the first of them.
    pub fn offsets(self, index: &mut BroadcastIndex, out: &mut Vec<usize>) {
        if self.spacing == 1 {
            return index.steps(self.count, out);
        }
        out.clear();
        out.extend((0..self.count).map(|lane| {
            index.seek(self.first + lane * self.spacing);
            index.step()
        }));
    }
}

/// One thread's reading of values, a group of at most a pack's worth at a time.
pub(super) struct Whitener<'a, T: Float> {
    family: &'a Multivariate<T>,
    values: &'a Values<'a, T>,
    pub group: Positions,
    value_index: BroadcastIndex,
    loc_index: BroadcastIndex,
    factor_index: BroadcastIndex,
    /// For each vector of the group: where it starts, and the number of its factor.
    starts: Vec<usize>,
    pub factor_numbers: Vec<usize>,
    /// Where the means start that `locs` holds.
    loc_starts: Vec<usize>,
    locs: Workspace<T>,
    factors: Workspace<T>,
    /// A pack for each entry of y.
    pub y: Workspace<T>,
    /// ‖y‖² of each vector. It is not finite if it overflows, or the value is not finite.
    pub squares: [T; 16],
}

impl<'a, T: Float> Whitener<'a, T> {
    pub fn new(
        family: &'a Multivariate<T>,
        values: &'a Values<'a, T>,
        first: usize,
    ) -> Result<Self> {
        Ok(Self {
            family,
            values,
            group: Positions { first, spacing: 1, count: 0 },
            value_index: values.events.layout.index(values.shape, first),
            loc_index: family.loc_index(values.shape, first),
            factor_index: family.factors.index(values.shape, first),
            starts: Vec::new(),
            factor_numbers: Vec::new(),
            loc_starts: Vec::new(),
            locs: Workspace::new(family.dim * T::LANES)?,
            factors: Workspace::default(),
            y: Workspace::new(family.dim * T::LANES)?,
            squares: [T::ZERO; 16],
        })
    }

    /// How far apart to take the next `results`, so that a group shares its factor. Large factors
    /// need that to fill their lanes, when a batch of them has many values.
    pub fn best_spacing(&self, results: usize) -> usize {
        let period = self.factor_index.period().filter(|&period| period < results);
        period
            .filter(|_| self.family.dim > SIDE_BY_SIDE && self.factor_index.stride() != 0)
            .unwrap_or(1)
    }

    /// Goes on from result `first`, with the [`best_spacing`](Self::best_spacing).
    pub fn restart(&mut self, first: usize, spacing: usize) {
        self.group = Positions { first, spacing, count: 0 };
    }

    /// Whitens the next group, of at most `most` vectors, and returns how many it has.
    pub fn next_group(&mut self, cx: &Context, most: usize) -> Result<usize> {
        self.group.first += self.group.count * self.group.spacing;
        self.group.count = self.choose_factors(most.min(T::LANES));
        self.group.offsets(&mut self.value_index, &mut self.starts);
        gather_lanes(self.values.events.data, &self.starts, &mut self.y);
        if self.loc_starts.is_empty() || !self.loc_index.is_constant() {
            self.group.offsets(&mut self.loc_index, &mut self.loc_starts);
            gather_lanes(self.family.loc.data(), &self.loc_starts, &mut self.locs);
        }
        let (mut y, locs) = (std::mem::take(&mut self.y), &self.locs);
        lanewise!(y, |y, locs| y - locs);
        solve(cx, self.factors(), &mut y);
        sum_squares(&y, &mut self.squares);
        self.y = y;
        if !self.is_ordinary() {
            if self.values.checks.validate {
                self.refuse_nan()?;
            }
            self.redo_overflows(cx);
        }
        Ok(self.group.count)
    }

    /// Near the largest number, x − μ or a partial sum can overflow although y does not. So those
    /// lanes are solved again, for a fraction of x − μ.
    #[cold]
    fn redo_overflows(&mut self, cx: &Context) {
        const FRACTION: f64 = 1.0 / (1_u64 << 40) as f64;
        let (mut y, locs) = (self.y.to_vec(), &self.locs);
        gather_lanes(self.values.events.data, &self.starts, &mut y);
        lanewise!(y, |y, locs| y * FRACTION - locs * FRACTION);
        solve(cx, self.factors(), &mut y);
        for lane in (0..T::LANES).filter(|&lane| !(self.squares[lane] <= T::of(T::HUGE))) {
            let entries = self.y.iter_mut().zip(&y).skip(lane).step_by(T::LANES);
            entries.for_each(|(entry, &part)| *entry = part / T::of(FRACTION));
        }
        sum_squares(&self.y, &mut self.squares);
    }

    fn choose_factors(&mut self, most: usize) -> usize {
        let (family, numbers) = (self.family, &mut self.factor_numbers);
        numbers.clear();
        if self.group.spacing > 1 {
            self.factor_index.seek(self.group.first);
            numbers.resize(most, self.factor_index.step());
            return most;
        } else if family.dim > SIDE_BY_SIDE {
            let (number, count) =
                self.factor_index.run(if self.factor_index.stride() == 0 { most } else { 1 });
            numbers.resize(count, number);
            return count;
        }
        self.factor_index.steps(most, numbers);
        if numbers.iter().any(|&number| number != numbers[0]) {
            let size = family.dim * family.dim;
            let starts: [usize; 16] =
                std::array::from_fn(|lane| numbers[lane.min(most - 1)] * size);
            self.factors.grow(size * T::LANES);
            gather_lanes(family.scale_tril.data(), &starts[..most], &mut self.factors);
        }
        most
    }

    pub fn factors(&self) -> Factors<'_, T> {
        let first = self.factor_numbers[0];
        match self.factor_numbers.iter().all(|&number| number == first) {
            true => Factors::Shared(self.family.factor(first)),
            false => Factors::SideBySide(&self.factors),
        }
    }

    /// Whether every square is finite.
    pub fn is_ordinary(&self) -> bool {
        self.squares.iter().fold(true, |all, &square| all & (square <= T::of(T::HUGE)))
    }

    /// ‖y‖ of one vector, in `f64`: ∞ if y or the value is infinite, and NaN if the value has one.
    pub fn length(&self, lane: usize) -> f64 {
        if self.squares[lane] <= T::of(T::HUGE) {
            return self.squares[lane].wide().sqrt();
        } else if self.first_nan(self.starts[lane]).is_some() {
            return f64::NAN;
        }
        let length =
            self.y[lane..].iter().step_by(T::LANES).fold(0.0, |length, y| hypot(length, y.wide()));
        if length.is_nan() { f64::INFINITY } else { length }
    }

    fn first_nan(&self, start: usize) -> Option<usize> {
        self.values.events.data[start..][..self.family.dim].iter().position(|x| x.wide().is_nan())
    }

    /// If the group holds a NaN, names the first of all, which a spaced group may have passed over.
    #[cold]
    fn refuse_nan(&self) -> Result<()> {
        if self.starts.iter().all(|&start| self.first_nan(start).is_none()) {
            return Ok(());
        }
        let mut index = self.values.events.layout.index(self.values.shape, 0);
        let mut nans = (0..).filter_map(|position| Some((position, self.first_nan(index.step())?)));
        let (position, j) = nans.next().expect("the group has one");
        let violation = Violation::entry(&[j], f64::NAN, "fill or drop missing values first");
        Err(self.values.refuse(position, violation))
    }
}

/// Forward substitution, in place: yₖ = (rₖ − Σⱼ₍<ₖ₎ Lₖⱼ yⱼ) / Lₖₖ.
pub(super) fn solve<T: Float>(cx: &Context, factors: Factors<T>, packs: &mut [T]) {
    vectorized!(|simd| substitute::<T, _, false>(simd, cx, factors, packs));
}

/// The same with Lᵀ, from the last entry to the first.
pub(super) fn solve_transposed<T: Float>(cx: &Context, factors: Factors<T>, packs: &mut [T]) {
    vectorized!(|simd| substitute::<T, _, true>(simd, cx, factors, packs));
}

#[inline(always)]
fn substitute<T: Float, S: Simd, const TRANSPOSED: bool>(
    simd: S,
    cx: &Context,
    factors: Factors<T>,
    packs: &mut [T],
) {
    let dim = packs.len() / T::LANES;
    // With its rows and columns in reverse order, Lᵀ is lower triangular too.
    let place = |k: usize| if TRANSPOSED { dim - 1 - k } else { k };
    let at = |k: usize, j: usize| if TRANSPOSED { place(j) * dim + place(k) } else { k * dim + j };
    for top in cx.rows(dim.div_ceil(TOGETHER)).map(|group| group * TOGETHER) {
        let (mut rows, mut sums) = ([top; TOGETHER], [Pack::zero(simd); TOGETHER]);
        for (i, (row, sum)) in rows.iter_mut().zip(&mut sums).enumerate() {
            *row = (top + i).min(dim - 1);
            *sum = pack_at(simd, packs, place(*row));
        }
        match factors {
            // The common case has a loop of its own, with no index to check.
            Factors::Shared(factor) if !TRANSPOSED => {
                let entries = rows.map(|k| &factor[k * dim..][..top]);
                for (j, solved) in (0..top).zip(packs.chunks_exact(T::LANES)) {
                    let solved = -Pack::load(simd, solved);
                    for (sum, entries) in sums.iter_mut().zip(entries) {
                        *sum = Pack::splat(simd, entries[j]).mul_add(solved, *sum);
                    }
                }
            }
            _ => {
                for j in 0..top {
                    let solved = -pack_at(simd, packs, place(j));
                    for (sum, k) in sums.iter_mut().zip(rows) {
                        *sum = factors.entry(simd, at(k, j)).mul_add(solved, *sum);
                    }
                }
            }
        }
        for (k, mut sum) in (top..dim).zip(sums) {
            for j in top..k {
                sum = factors.entry(simd, at(k, j)).mul_add(-pack_at(simd, packs, place(j)), sum);
            }
            (sum / factors.entry(simd, at(k, k))).store(&mut packs[place(k) * T::LANES..]);
        }
    }
}

impl<T: Float> Factors<'_, T> {
    #[inline(always)]
    fn entry<S: Simd>(self, simd: S, at: usize) -> Pack<T, S> {
        match self {
            Self::Shared(factor) => Pack::splat(simd, factor[at]),
            Self::SideBySide(packs) => pack_at(simd, packs, at),
        }
    }
}

/// Σₖ yₖ², in each lane.
pub(super) fn sum_squares<T: Float>(packs: &[T], out: &mut [T; 16]) {
    vectorized!(|simd| {
        let mut total = Pack::zero(simd);
        // Runs are added apart, so that a long sum is as good as a short one.
        for run in packs.chunks(128 * T::LANES) {
            let mut sum = Pack::zero(simd);
            for pack in run.chunks_exact(T::LANES) {
                let y = Pack::load(simd, pack);
                sum = y.mul_add(y, sum);
            }
            total += sum;
        }
        total.store(out);
    });
}
