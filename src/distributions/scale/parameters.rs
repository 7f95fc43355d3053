//! Reading the parameters of consecutive distributions.

use smallvec::SmallVec;

use crate::batch::Gather;
use crate::math::Float;

/// The most parameters that a law has.
pub const MAX_PARAMETERS: usize = 2;

/// The parameters of one distribution, followed by zeros.
pub type Numbers = [f64; MAX_PARAMETERS];

/// Reads consecutive blocks of each parameter.
pub struct Parameters<'a, T>(pub(super) SmallVec<[Gather<'a, T>; MAX_PARAMETERS]>);

impl<T: Float> Parameters<'_, T> {
    pub fn take(&mut self, count: usize) -> [&[T]; MAX_PARAMETERS] {
        let mut gathers = self.0.iter_mut();
        std::array::from_fn(|_| gathers.next().map_or(&[][..], |gather| gather.take(count)))
    }

    /// The parameters of each of the next `count` distributions.
    pub fn take_each(&mut self, count: usize) -> impl Iterator<Item = Numbers> {
        let blocks = self.take(count);
        (0..count).map(move |i| blocks.map(|block| block.get(i).map_or(0.0, |x| x.wide())))
    }
}
