//! Which idle sandbox goes first: the least recently used. Those that may be at work after a reply
//! come after the others, and those under `min_warm` last.
//!
//! Each revision offers one candidate. A warm call only marks its revision as changed, and the
//! order is brought up to date when memory is short.

use std::collections::BTreeSet;

use slotmap::{SecondaryMap, SlotMap};

use super::revision_pool::RevisionPool;
use super::sandbox::Sandbox;
use crate::collections::changed::Changed;
use crate::{Nanos, RevisionId, SECOND, SandboxId};

/// A sandbox that saves twice the time for its memory is kept for this much longer.
const HALF_LIFE: Nanos = 30 * SECOND;
/// Further uses add nothing, so that one that was popular long ago does not stay for ever.
const MOST_USES: u32 = 256;

#[derive(Debug, Default)]
pub(super) struct Eviction {
    order: BTreeSet<Candidate>,
    offers: SecondaryMap<RevisionId, Offer>,
    changed: Changed,
    spare_memory: u128,
    pub(super) rule: EvictionOrder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum EvictionOrder {
    #[default]
    LeastRecentlyUsed,
    /// The same, but one that saves more time for its memory counts as used more recently.
    LeastWorthKeeping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    reserved: bool,
    protected: bool,
    working: bool,
    worth: Nanos,
    sandbox: SandboxId,
}

#[derive(Debug, Default)]
struct Offer {
    candidate: Option<Candidate>,
    spare_memory: u128,
}

impl Eviction {
    pub(super) fn add(&mut self, revision: RevisionId) {
        self.offers.insert(revision, Offer::default());
        self.changed.add_revision(revision);
    }

    pub(super) fn touch(&mut self, revision: RevisionId) {
        self.changed.push(revision);
    }

    pub(super) fn forget(&mut self, revision: RevisionId) {
        self.offers.remove(revision);
        self.changed.remove_revision(revision);
    }

    pub(super) fn refresh(
        &mut self,
        by_revision: &SecondaryMap<RevisionId, RevisionPool>,
        sandboxes: &SlotMap<SandboxId, Sandbox>,
    ) {
        while let Some(revision) = self.changed.pop() {
            let own = &by_revision[revision];
            let offer = Offer {
                candidate: own.coldest().map(|sandbox| Candidate {
                    reserved: own.is_reserved,
                    protected: own.spare() == 0,
                    working: sandboxes[sandbox].is_working,
                    worth: worth(&sandboxes[sandbox], own, self.rule),
                    sandbox,
                }),
                spare_memory: own.spare_memory(),
            };
            let old = &mut self.offers[revision];
            if let Some(candidate) = &old.candidate {
                self.order.remove(candidate);
            }
            self.order.extend(offer.candidate);
            self.spare_memory = self.spare_memory - old.spare_memory + offer.spare_memory;
            *old = offer;
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = SandboxId> {
        self.order.iter().map(|candidate| candidate.sandbox)
    }

    pub(super) fn unreserved(&self) -> impl Iterator<Item = SandboxId> {
        let candidates = self.order.iter().take_while(|it| !it.reserved);
        candidates.map(|it| it.sandbox)
    }

    pub(super) fn spare_memory(&self) -> u128 {
        self.spare_memory
    }
}

fn worth(sandbox: &Sandbox, own: &RevisionPool, rule: EvictionOrder) -> Nanos {
    if rule == EvictionOrder::LeastRecentlyUsed {
        return sandbox.idle_since;
    }
    let saved =
        own.cold_start.unwrap_or(0).max(1) as f64 * f64::from(sandbox.uses.clamp(1, MOST_USES));
    // The offset keeps the logarithm positive for any size.
    let doublings = (saved / sandbox.memory.max(1) as f64).log2() + 64.0;
    (sandbox.idle_since).saturating_add((doublings * HALF_LIFE as f64) as Nanos)
}
