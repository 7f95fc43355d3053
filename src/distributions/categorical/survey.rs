//! The one pass over new parameters: it checks them, copies them, and sums up each row.

use super::MAX_CATEGORIES;
use super::weights::{Given, Rests};
use crate::batch::{
    Arranger, Block, Layout, Packing, Pulse, Rows, Tally, View, Violation, count, fill, screen,
    tally, zeroed,
};
use crate::error::{Error, Result};
use crate::math::{Real, lanewise, vectorized};

/// What is known of legal parameters.
pub struct Survey<T> {
    pub categories: usize,
    /// The batch, with strides in stored rows.
    pub rows: Layout,
    /// The largest parameter of each stored row.
    pub peaks: Vec<T>,
    /// The rest of each, for probabilities. For logits it would take exponentials.
    pub rests: Option<Vec<T>>,
}

impl<T: Real> Survey<T> {
    pub fn new(parameter: &View<T>, copy: Option<&mut [T]>, given: Given) -> Result<Self> {
        let Some(&k) = parameter.shape().last() else {
            return Err(parameter.wrong_shape("it needs a last axis of categories".into()));
        };
        Error::check_limit("the number of categories", k as i128, 1, MAX_CATEGORIES)?;
        let mut rows = parameter.layout.outer(1);
        rows.strides.iter_mut().for_each(|stride| *stride /= k);
        let (shape, packing, lowest) =
            (rows.stored_shape(), Packing::new::<T>(k), given.impossible());
        let mut peaks = zeroed(count(&shape))?;
        let mut rests = (given == Given::Probs).then(|| zeroed(peaks.len())).transpose()?;
        let tables = (Rows::new(&mut peaks, 1), rests.as_mut().map(|rests| Rows::new(rests, 1)));
        let (copy, cost) =
            (copy.map(|copy| Rows::new(copy, k)), 1.0 + (k * size_of::<T>()) as f64 / 20.0);
        fill((tables, copy), cost, |first, ((peaks, mut rests), mut copy), pulse| {
            let (mut arranger, mut lanes) =
                (Arranger::new(packing, lowest), Rests::new(packing, peaks.data.len()));
            for (done, peaks) in
                (0..).step_by(packing.block()).zip(peaks.data.chunks_mut(packing.block()))
            {
                let (original, count) = (&parameter.data[(first + done) * k..], peaks.len());
                let mut copy = copy.as_mut().map(|copy| &mut copy.data[done * k..]);
                let legal =
                    screen(&original[..count * k], lowest, copy.as_deref_mut(), Some(pulse))?;
                let x = arranger.dense(copy.as_deref().unwrap_or(original), count);
                let rests = rests.as_mut().map(|rests| &mut rests.data[done..][..count]);
                sum_up(&x, (k, packing), &mut lanes, peaks, rests, pulse);
                if legal && all(peaks, |peak| peak > T::of(lowest)) {
                    continue;
                }
                pulse.check()?;
                if let Some((i, violation)) =
                    (0..count).find_map(|i| Some((i, diagnose(&x.vector(i)[..k], given)?)))
                {
                    let events = View { layout: rows.clone(), ..*parameter };
                    return Err(events.refuse(first + done + i, &shape, violation));
                }
            }
            Ok(())
        })?;
        Ok(Self { categories: k, rows, peaks, rests })
    }
}

/// Finds the peaks of a block of logits, or the peaks and `rests` of one of probabilities.
fn sum_up<T: Real>(
    x: &Block<T>,
    (k, packing): (usize, Packing),
    lanes: &mut Rests<T>,
    peaks: &mut [T],
    rests: Option<&mut [T]>,
    pulse: &Pulse,
) {
    let Some(rests) = rests else {
        vectorized!(|simd| for group in packing.groups(simd, peaks.len(), pulse) {
            group.put(tally!(group, f64::NEG_INFINITY, |x| [x]).largest, &mut lanes.largest);
        });
        return lanes.largest.largest(peaks);
    };
    vectorized!(|simd| for group in packing.groups(simd, peaks.len(), pulse) {
        let Tally { largest, others, .. } = tally!(group, 0.0, |x| [x]);
        lanes.put(group, largest, others);
    });
    lanes.finish_with_largest(rests, Some(peaks));
    lanewise!(rests, |rests, peaks| rests / peaks);
    if all(rests, |rest| rest <= T::of(T::HUGE)) {
        return;
    }
    for (i, rest) in rests.iter_mut().enumerate().filter(|(_, rest)| rest.wide().is_infinite()) {
        *rest = T::of(rest_of(pulse.steps(k, 1).map(|j| x.vector(i)[j].wide() / peaks[i].wide())));
    }
}

fn all<T: Real>(numbers: &[T], holds: impl Fn(T) -> bool) -> bool {
    numbers.iter().fold(true, |all, &x| all & holds(x))
}

/// The sum of all but the largest, for probabilities so large that their own sum overflows.
#[cold]
fn rest_of(weights: impl Iterator<Item = f64>) -> f64 {
    weights.fold((0.0, 0.0), |(largest, rest), w| (w.max(largest), rest + w.min(largest))).1
}

#[cold]
fn diagnose<T: Real>(row: &[T], given: Given) -> Option<Violation> {
    let rule = match given {
        Given::Probs => "it must be finite and at least 0",
        Given::Logits => "it must be finite, or -inf to mask its category",
    };
    let legal = given.impossible()..f64::INFINITY;
    match row.iter().enumerate().find(|(_, x)| !legal.contains(&x.wide())) {
        Some((j, &x)) => Some(Violation::entry(&[j], x, rule)),
        None if row.iter().any(|x| x.wide() > given.impossible()) => None,
        None => {
            Some(Violation::measured(&[], "is all", given.impossible(), "no category is possible"))
        }
    }
}
