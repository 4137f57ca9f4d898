//! Doubly linked lists of ids: every step is O(1), and none allocates once warm.

use slotmap::Key;

use crate::{CallKey, SandboxId};

/// Where a key's links are kept. A key leaves its list before its slot is used again, so its
/// version need not be checked.
pub(crate) trait Slot: Copy + Default {
    fn slot(self) -> usize;
}

/// The links of several lists. A key is in at most one of them.
#[derive(Debug, Default)]
pub(crate) struct Links<K: Slot>(Vec<Link<K>>);

#[derive(Clone, Copy, Debug, Default)]
struct Link<K> {
    previous: Option<K>,
    next: Option<K>,
}

#[derive(Debug, Default)]
pub(crate) struct List<K> {
    front: Option<K>,
    back: Option<K>,
    len: usize,
}

impl<K: Slot> List<K> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn front(&self) -> Option<K> {
        self.front
    }

    pub(crate) fn back(&self) -> Option<K> {
        self.back
    }

    pub(crate) fn iter<'a>(&self, links: &'a Links<K>) -> impl Iterator<Item = K> + use<'a, K> {
        std::iter::successors(self.front, |&key| links.0[key.slot()].next)
    }

    pub(crate) fn iter_back<'a>(
        &self,
        links: &'a Links<K>,
    ) -> impl Iterator<Item = K> + use<'a, K> {
        std::iter::successors(self.back, |&key| links.0[key.slot()].previous)
    }

    pub(crate) fn push_front(&mut self, links: &mut Links<K>, key: K) {
        self.insert(links, None, key, self.front);
    }

    pub(crate) fn push_back(&mut self, links: &mut Links<K>, key: K) {
        self.insert(links, self.back, key, None);
    }

    /// `key` must be in this list.
    pub(crate) fn remove(&mut self, links: &mut Links<K>, key: K) {
        let Link { previous, next } = links.0[key.slot()];
        *self.after(links, previous) = next;
        *self.before(links, next) = previous;
        self.len -= 1;
    }

    fn insert(&mut self, links: &mut Links<K>, previous: Option<K>, key: K, next: Option<K>) {
        if key.slot() >= links.0.len() {
            links.0.resize(key.slot() + 1, Link::default());
        }
        links.0[key.slot()] = Link { previous, next };
        *self.after(links, previous) = Some(key);
        *self.before(links, next) = Some(key);
        self.len += 1;
    }

    fn after<'a>(&'a mut self, links: &'a mut Links<K>, key: Option<K>) -> &'a mut Option<K> {
        key.map_or(&mut self.front, |key| &mut links.0[key.slot()].next)
    }

    fn before<'a>(&'a mut self, links: &'a mut Links<K>, key: Option<K>) -> &'a mut Option<K> {
        key.map_or(&mut self.back, |key| &mut links.0[key.slot()].previous)
    }
}

impl Slot for usize {
    fn slot(self) -> usize {
        self
    }
}

impl Slot for CallKey {
    fn slot(self) -> usize {
        self.data().as_ffi() as u32 as usize
    }
}

impl Slot for SandboxId {
    fn slot(self) -> usize {
        self.data().as_ffi() as u32 as usize
    }
}
