//! Holders of memory, of which the largest always gives way first.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub(super) trait Evict {
    fn bytes(&self) -> usize;
    /// Gives some up, if it holds any.
    fn evict(&mut self);
}

pub(super) struct LargestFirst<T> {
    members: HashMap<Arc<str>, T>,
    /// Those that hold anything.
    by_size: BTreeSet<(usize, Arc<str>)>,
    bytes: usize,
}

impl<T> Default for LargestFirst<T> {
    fn default() -> Self {
        Self {
            members: HashMap::new(),
            by_size: BTreeSet::new(),
            bytes: 0,
        }
    }
}

impl<T: Evict> LargestFirst<T> {
    /// Adds an empty member, unless there is one of that name.
    pub(super) fn admit(&mut self, name: &str, empty: impl FnOnce() -> T) -> &T {
        self.members.entry(name.into()).or_insert_with(empty)
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some((name, member)) = self.members.remove_entry(name) {
            self.bytes -= member.bytes();
            self.by_size.remove(&(member.bytes(), name));
        }
    }

    pub(super) fn change<R>(&mut self, name: &str, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let name = self.members.get_key_value(name)?.0.clone();
        let member = self.members.get_mut(&name)?;
        let before = member.bytes();
        let outcome = change(member);
        self.bytes = self.bytes - before + member.bytes();
        self.by_size.remove(&(before, name.clone()));
        if member.bytes() > 0 {
            self.by_size.insert((member.bytes(), name));
        }
        Some(outcome)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The member of that name, or all if it is empty.
    pub(super) fn select(&self, name: &str) -> impl Iterator<Item = &T> {
        let all = name.is_empty().then(|| self.members.values());
        all.into_iter().flatten().chain(self.members.get(name))
    }
}

impl<T: Evict> Evict for LargestFirst<T> {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn evict(&mut self) {
        if let Some((_, largest)) = self.by_size.last().cloned() {
            self.change(&largest, T::evict);
        }
    }
}
