//! Doubly linked lists of slotmap keys: every step is O(1), and none allocates once warm.

use slotmap::Key;

/// The links of a family of lists. A key is in at most one list of the family.
#[derive(Debug, Default)]
pub(crate) struct Links<K: Key>(Vec<Link<K>>);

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

impl<K: Key> List<K> {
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
        std::iter::successors(self.front, |&key| links.0[slot(key)].next)
    }

    pub(crate) fn iter_back<'a>(
        &self,
        links: &'a Links<K>,
    ) -> impl Iterator<Item = K> + use<'a, K> {
        std::iter::successors(self.back, |&key| links.0[slot(key)].previous)
    }

    pub(crate) fn push_front(&mut self, links: &mut Links<K>, key: K) {
        self.insert(links, None, key, self.front);
    }

    pub(crate) fn push_back(&mut self, links: &mut Links<K>, key: K) {
        self.insert(links, self.back, key, None);
    }

    /// `key` must be in this list.
    pub(crate) fn remove(&mut self, links: &mut Links<K>, key: K) {
        let Link { previous, next } = links.0[slot(key)];
        *self.after(links, previous) = next;
        *self.before(links, next) = previous;
        self.len -= 1;
    }

    fn insert(&mut self, links: &mut Links<K>, previous: Option<K>, key: K, next: Option<K>) {
        if slot(key) >= links.0.len() {
            links.0.resize(slot(key) + 1, Link::default());
        }
        links.0[slot(key)] = Link { previous, next };
        *self.after(links, previous) = Some(key);
        *self.before(links, next) = Some(key);
        self.len += 1;
    }

    fn after<'a>(&'a mut self, links: &'a mut Links<K>, key: Option<K>) -> &'a mut Option<K> {
        key.map_or(&mut self.front, |key| &mut links.0[slot(key)].next)
    }

    fn before<'a>(&'a mut self, links: &'a mut Links<K>, key: Option<K>) -> &'a mut Option<K> {
        key.map_or(&mut self.back, |key| &mut links.0[slot(key)].previous)
    }
}

/// A key leaves its list before its slot is used again, so its version need not be checked.
fn slot(key: impl Key) -> usize {
    key.data().as_ffi() as u32 as usize
}
