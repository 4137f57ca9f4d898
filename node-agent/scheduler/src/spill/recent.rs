use std::collections::VecDeque;

/// The last `MOST` items to be pushed, oldest first. It bounds what peers can make a node keep.
#[derive(Debug)]
pub(super) struct Recent<T, const MOST: usize>(VecDeque<T>);

impl<T, const MOST: usize> Recent<T, MOST> {
    pub(super) fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(super) fn push(&mut self, item: T) {
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back(item);
    }

    /// Removes the oldest that is wanted.
    pub(super) fn take(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        self.0.remove(self.0.iter().position(is_wanted)?)
    }

    pub(super) fn pop_newest(&mut self) -> Option<T> {
        self.0.pop_back()
    }

    pub(super) fn drop_oldest_while(&mut self, is_over: impl Fn(&T) -> bool) {
        while self.0.pop_front_if(|it| is_over(it)).is_some() {}
    }

    pub(super) fn retain(&mut self, is_kept: impl FnMut(&T) -> bool) {
        self.0.retain(is_kept);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}
