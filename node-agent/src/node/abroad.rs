//! The calls that are with peers, and the running calls that wait for them.

use corelane_scheduler::CallId;
use parking_lot::Mutex;
use slotmap::{DefaultKey, DenseSlotMap};

use super::Node;
use crate::{common::call::namespace_of, family::Lineage};

#[derive(Default)]
pub(super) struct Abroad(Mutex<DenseSlotMap<DefaultKey, Lineage>>);

pub(crate) struct AbroadGuard(Node, DefaultKey);

impl Node {
    pub(crate) fn note_abroad(&self, lineage: &Lineage) -> AbroadGuard {
        let key = self.0.abroad.0.lock().insert(lineage.clone());
        AbroadGuard(self.clone(), key)
    }
}

impl Abroad {
    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// The call whose core a child from a peer may have: the nearest above it in its own chain.
    /// Failing that, any of its namespace that waits for a peer, since two chains that cross in
    /// opposite directions would each hold what the other needs.
    pub(super) fn foster_parent(&self, child: &Lineage, function: &str) -> Option<CallId> {
        let (away, namespace) = (self.0.lock(), Some(namespace_of(function)));
        let children = || away.values().filter(|it| it.parent.is_some());
        let above = children().filter(|it| it.root == child.root && it.depth < child.depth);
        let is_neighbours =
            |it: &&Lineage| it.caller.as_ref().map(|it| &*it.namespace) == namespace;
        let nearest = above.max_by_key(|it| it.depth);
        nearest
            .or_else(|| children().filter(is_neighbours).last())?
            .parent
    }
}

impl Drop for AbroadGuard {
    fn drop(&mut self) {
        self.0.0.abroad.0.lock().remove(self.1);
    }
}

#[cfg(test)]
mod tests;
