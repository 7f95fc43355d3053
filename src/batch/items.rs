//! What threads share out: the rows of one or more results.

/// A run of items that can be cut in two.
pub trait Items: Send + Sized {
    fn count(&self) -> usize;
    /// Removes the first `count` items and returns them.
    fn take_first(&mut self, count: usize) -> Self;
}

/// A slice, seen as items of equal width. The last may be shorter.
pub struct Rows<'a, T> {
    pub data: &'a mut [T],
    width: usize,
}

impl<'a, T> Rows<'a, T> {
    pub fn new(data: &'a mut [T], width: usize) -> Self {
        Self { data, width }
    }
}

impl<T: Send> Items for Rows<'_, T> {
    fn count(&self) -> usize {
        if self.width == 0 { 0 } else { self.data.len().div_ceil(self.width) }
    }

    fn take_first(&mut self, count: usize) -> Self {
        let length = self.data.len().min(count * self.width);
        Self::new(self.data.split_off_mut(..length).unwrap_or_default(), self.width)
    }
}

/// Two results with as many items each.
impl<A: Items, B: Items> Items for (A, B) {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn take_first(&mut self, count: usize) -> Self {
        (self.0.take_first(count), self.1.take_first(count))
    }
}

/// A result that may not be wanted, as the second of two.
impl<I: Items> Items for Option<I> {
    fn count(&self) -> usize {
        self.as_ref().map_or(0, I::count)
    }

    fn take_first(&mut self, count: usize) -> Self {
        self.as_mut().map(|items| items.take_first(count))
    }
}

/// So many items, with nothing to write.
impl Items for usize {
    fn count(&self) -> usize {
        *self
    }

    fn take_first(&mut self, count: usize) -> Self {
        *self -= count;
        count
    }
}
