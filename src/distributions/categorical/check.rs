//! The one pass over new parameters: it checks them, copies them, and finds each row's peak.

use super::MAX_CATEGORIES;
use super::weights::Given;
use crate::batch::{
    Arranger, Constraint, Context, Cost, Groups, Layout, Packing, Reductions, Rows, VectorBlock,
    View, Violation, count, zeroed,
};
use crate::error::{Error, Result};
use crate::math::{Float, Slot, lanewise, vectorized};

/// What that pass learns of legal parameters.
pub struct Checked<T> {
    /// K.
    pub count: usize,
    /// The batch, with strides in rows.
    pub layout: Layout,
    pub peaks: Vec<T>,
    /// For probabilities only. The rests of logits take exponentials, and may never be needed.
    pub rests: Option<Vec<T>>,
}

pub fn check<T: Float>(
    cx: &Context,
    given: Given,
    parameter: &View<T>,
    copy: Option<&mut [Slot<T>]>,
) -> Result<Checked<T>> {
    let Some(&k) = parameter.shape().last() else {
        return Err(parameter.wrong_shape("it needs a last axis of categories".into()));
    };
    Error::check_limit("the number of categories", k as i128, 1, MAX_CATEGORIES)?;
    let mut layout = parameter.layout.outer(1);
    layout.strides.iter_mut().for_each(|stride| *stride /= k);
    let stored = layout.stored_shape();
    let mut peaks = zeroed(count(&stored))?;
    let mut rests = (given == Given::Probs).then(|| zeroed(peaks.len())).transpose()?;

    let tables = (Rows::new(&mut peaks, 1), rests.as_mut().map(|rests| Rows::new(rests, 1)));
    let items = (tables, copy.map(|copy| Rows::new(copy, k)));
    let cost = Cost::scalar(1) + Cost::stream::<T>(k);
    cx.for_each(items, cost, |first, ((peaks, mut rests), mut copy), cx| {
        let mut checker = RowChecker::new(given, k, peaks.data.len());
        let block = checker.packing.block();
        for (done, peaks) in (0..).step_by(block).zip(peaks.data.chunks_mut(block)) {
            let original = &parameter.data[(first + done) * k..][..peaks.len() * k];
            let copy = copy.as_mut().map(|copy| &mut copy.data[done * k..][..original.len()]);
            let rests = rests.as_mut().map(|rests| &mut rests.data[done..][..peaks.len()]);
            if let Some((i, violation)) = checker.check(cx, original, copy, peaks, rests)? {
                let events = View { layout: layout.clone(), ..*parameter };
                return Err(events.refuse(first + done + i, &stored, violation));
            }
        }
        Ok(())
    })?;
    Ok(Checked { count: k, layout, peaks, rests })
}

/// One thread's room for checking blocks of rows.
struct RowChecker<T> {
    given: Given,
    k: usize,
    packing: Packing,
    arranger: Arranger<T>,
    reductions: Reductions<T>,
}

impl<T: Float> RowChecker<T> {
    fn new(given: Given, k: usize, rows: usize) -> Self {
        let packing = Packing::new::<T>(k);
        let arranger = Arranger::new(packing, given.impossible());
        Self { given, k, packing, arranger, reductions: Reductions::new(packing, rows) }
    }

    /// Fills `copy`, `peaks` and `rests` for one block, and returns its first illegal row, if any.
    fn check(
        &mut self,
        cx: &Context,
        original: &[T],
        copy: Option<&mut [Slot<T>]>,
        peaks: &mut [T],
        rests: Option<&mut [T]>,
    ) -> Result<Option<(usize, Violation)>> {
        let Self { given, k, packing, ref mut arranger, ref mut reductions } = *self;
        let (data, legal) = constraint(given).check_and_copy(cx, original, copy)?;
        let rows = arranger.dense(data, peaks.len());
        let groups = packing.groups(cx, peaks.len());
        if let Some(rests) = rests {
            reductions.reduce(groups, &|groups, out| sum_all_but_largest(groups, &rows, out));
            reductions.rests_and_largest(rests, Some(peaks));
            divide_rests(rests, peaks);
            if !all(rests, |rest| rest.wide() <= T::HUGE) {
                redo_overflowed_rests(cx, data, peaks, rests);
            }
        } else {
            reductions.reduce(groups, &|groups, out| find_largest(groups, &rows, out));
            reductions.largest.maximize(peaks);
        }
        if legal && all(peaks, |peak| peak > T::of(given.impossible())) {
            return Ok(None);
        }
        cx.check()?;
        Ok(data.chunks_exact(k).enumerate().find_map(|(i, row)| Some((i, diagnose(given, row)?))))
    }
}

fn constraint(given: Given) -> Constraint {
    given.declaration().constraint
}

/// max xⱼ.
fn find_largest<T: Float>(groups: Groups, rows: &VectorBlock<T>, out: &mut Reductions<T>) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let mut largest = group.constant(f64::NEG_INFINITY);
        group.sweep(
            [rows],
            #[inline(always)]
            |_, [x]| {
                largest = largest.max(x);
                []
            },
        );
        group.put(largest, &mut out.largest);
    });
}

/// max xⱼ, and the sum of the other xⱼ.
fn sum_all_but_largest<T: Float>(groups: Groups, rows: &VectorBlock<T>, out: &mut Reductions<T>) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let mut largest = group.constant(0.0);
        let [others] = group.sweep(
            [rows],
            #[inline(always)]
            |_, [x]| [largest.keep_larger_return_smaller(x)],
        );
        out.put_largest_and_others(group, largest, others);
    });
}

/// From sums of probabilities to sums of weights.
fn divide_rests<T: Float>(rests: &mut [T], peaks: &[T]) {
    lanewise!(rests, |rests, peaks| rests / peaks);
}

/// Divides before it adds, for probabilities so large that their own sum overflows.
#[cold]
fn redo_overflowed_rests<T: Float>(cx: &Context, probs: &[T], peaks: &[T], rests: &mut [T]) {
    let k = probs.len() / peaks.len();
    for (i, rest) in rests.iter_mut().enumerate().filter(|(_, rest)| rest.wide().is_infinite()) {
        let weights = cx.steps(k, 1).map(|j| probs[i * k + j].wide() / peaks[i].wide());
        let add = |(largest, rest): (f64, f64), w: f64| (w.max(largest), rest + w.min(largest));
        *rest = T::of(weights.fold((0.0, 0.0), add).1);
    }
}

/// `Iterator::all` without its early exit, so that compilers vectorise it.
fn all<T: Float>(numbers: &[T], holds: impl Fn(T) -> bool) -> bool {
    numbers.iter().fold(true, |all, &x| all & holds(x))
}

#[cold]
fn diagnose<T: Float>(given: Given, row: &[T]) -> Option<Violation> {
    let legal = given.impossible()..f64::INFINITY;
    match row.iter().enumerate().find(|(_, x)| !legal.contains(&x.wide())) {
        Some((j, &x)) => Some(Violation::entry(&[j], x, constraint(given).rule())),
        None if row.iter().any(|x| x.wide() > given.impossible()) => None,
        None => {
            Some(Violation::measured(&[], "is all", given.impossible(), "no category is possible"))
        }
    }
}
