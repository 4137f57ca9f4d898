//! The calls that are with peers at the moment, and counts of all that were forwarded.

#[cfg(test)]
mod tests;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use corelane_scheduler::CallKey;
use parking_lot::Mutex;
use slotmap::{DefaultKey, DenseSlotMap};

use crate::{
    common::call::{Lineage, namespace_of},
    observe::MoveCounts,
};

#[derive(Default)]
pub(super) struct Ledger {
    calls: Mutex<DenseSlotMap<DefaultKey, Lineage>>,
    /// By `Event`.
    counts: [AtomicU64; 4],
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Sent,
    Taken,
    Returned,
    Lost,
}

/// A call is listed as long as this lives.
pub(super) struct Listing(Arc<Ledger>, DefaultKey);

impl Ledger {
    pub(super) fn list(self: &Arc<Self>, lineage: &Lineage) -> Listing {
        Listing(self.clone(), self.calls.lock().insert(lineage.clone()))
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.lock().is_empty()
    }

    /// The call whose core a child from a peer may have: the nearest above it in its own chain.
    /// Failing that, any of its namespace that waits for a peer, since two chains that cross in
    /// opposite directions would each hold what the other needs.
    pub(super) fn waiting_parent(&self, child: &Lineage, function: &str) -> Option<CallKey> {
        let (away, namespace) = (self.calls.lock(), Some(namespace_of(function)));
        let children = || away.values().filter(|it| it.parent.is_some());
        let above = children().filter(|it| it.root == child.root && it.depth < child.depth);
        let is_neighbours =
            |it: &&Lineage| it.caller.as_ref().map(|it| &*it.namespace) == namespace;
        let nearest = above.max_by_key(|it| it.depth);
        nearest
            .or_else(|| children().filter(is_neighbours).last())?
            .parent
    }

    pub(super) fn count(&self, event: Event) {
        self.counts[event as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn counts(&self) -> MoveCounts {
        let count = |event: Event| self.counts[event as usize].load(Relaxed);
        MoveCounts {
            sent: count(Event::Sent),
            taken: count(Event::Taken),
            returned: count(Event::Returned),
            lost: count(Event::Lost),
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.calls.lock().remove(self.1);
    }
}
