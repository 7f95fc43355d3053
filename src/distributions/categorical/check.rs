//! The one pass over new parameters: it checks them, copies them, and finds each row's peak.

use super::tables::Tables;
use super::weights::Given;
use super::{CategoricalBatch, LOGITS, MAX_CATEGORIES};
use crate::batch::{
    Arranger, Broadcast, Context, Cost, Groups, Packing, Reductions, Rows, Unchecked, VectorBlock,
    View, Violation, count, zeroed,
};
use crate::error::{Error, Result};
use crate::math::{Float, lanewise, vectorized};

impl<T: Float> CategoricalBatch<T> {
    /// Over one-hot vectors, from a parameter that is declared as [`PROBS`](super::PROBS) or as [`LOGITS`].
    pub fn new(cx: &Context, mut parameter: Unchecked<T>) -> Result<Self> {
        let (numbers, copy) = parameter.open();
        let given = if numbers.name == LOGITS.name { Given::Logits } else { Given::Probs };
        let Some(&k) = numbers.shape().last() else {
            return Err(numbers.wrong_shape("it needs a last axis of categories".into()));
        };
        Error::check_limit("the number of categories", k as i128, 1, MAX_CATEGORIES)?;
        let mut layout = numbers.layout.outer(1);
        layout.strides.iter_mut().for_each(|stride| *stride /= k);
        let (batch, packing) = (Broadcast::of(&layout), Packing::new::<T>(k));
        let mut peaks = zeroed(count(&batch.distinct))?;
        // The rests of logits take exponentials, and may never be needed.
        let mut rests = (given == Given::Probs).then(|| zeroed(peaks.len())).transpose()?;

        let tables = (Rows::new(&mut peaks, 1), rests.as_mut().map(|rests| Rows::new(rests, 1)));
        let items = (tables, copy.map(|copy| Rows::new(copy, k)));
        let cost = Cost::scalar(1) + Cost::stream::<T>(k);
        cx.for_each(items, cost, |first, ((peaks, mut rests), mut copy), cx| {
            let mut arranger = Arranger::new(packing, given.impossible());
            let (mut reductions, block) =
                (Reductions::new(packing, peaks.data.len()), packing.block());
            for (done, peaks) in (0..).step_by(block).zip(peaks.data.chunks_mut(block)) {
                let original = &numbers.data[(first + done) * k..][..peaks.len() * k];
                let copy = copy.as_mut().map(|copy| &mut copy.data[done * k..][..original.len()]);
                let (data, legal) = given.constraint().check_and_copy(cx, original, copy)?;
                let rows = arranger.dense(data, peaks.len());
                find_largest(packing.groups(cx, peaks.len()), &rows, given, &mut reductions);
                reductions.largest.maximize(peaks);
                if let Some(rests) = &mut rests {
                    let rests = &mut rests.data[done..][..peaks.len()];
                    reductions.rests(rests);
                    lanewise!(rests, |rests, peaks| rests / peaks);
                    if !all(rests, |rest| rest.wide() <= T::HUGE) {
                        redo_overflowed_rests(cx, data, peaks, rests);
                    }
                }
                if !(legal && all(peaks, |peak| peak > T::of(given.impossible()))) {
                    cx.check()?;
                    let events = View { layout: layout.clone(), ..numbers };
                    for (i, row) in (first + done..).zip(data.chunks_exact(k)) {
                        diagnose(given, row)
                            .map_err(|why| events.refuse(i, &batch.distinct, why))?;
                    }
                }
            }
            Ok(())
        })?;
        drop(numbers);
        let (parameter, tables) = (parameter.accept(), Tables::new(rests));
        Ok(Self {
            parameter,
            given,
            one_hot: true,
            count: k,
            batch,
            layout,
            packing,
            peaks,
            tables,
        })
    }
}

/// max xⱼ, and the sum of the other xⱼ, which only probabilities use.
fn find_largest<T: Float>(
    groups: Groups,
    rows: &VectorBlock<T>,
    given: Given,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let mut largest = group.constant(given.impossible());
        let [others] = group.sweep(
            [rows],
            #[inline(always)]
            |_, [x]| [largest.keep_larger_return_smaller(x)],
        );
        out.put_largest_and_others(group, largest, others);
    });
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
fn diagnose<T: Float>(given: Given, row: &[T]) -> Result<(), Violation> {
    let legal = given.impossible()..f64::INFINITY;
    match row.iter().enumerate().find(|(_, x)| !legal.contains(&x.wide())) {
        Some((j, &x)) => Err(Violation::entry(&[j], x, given.constraint().rule())),
        None if row.iter().any(|x| x.wide() > given.impossible()) => Ok(()),
        None => {
            Err(Violation::measured(&[], "is all", given.impossible(), "no category is possible"))
        }
    }
}
