//! A running total of the queued work, and a list of the calls that have begun.
//!
//! The queue only marks a revision as changed. Its calls are priced when a total is asked for, so
//! they go by the latest estimates, and a node that never asks pays next to nothing.

use slotmap::SecondaryMap;

use super::call::{Call, Stage};
use crate::collections::changed::Changed;
use crate::collections::list::{Links, List};
use crate::forecast::{BANDS, Need, Pile, band};
use crate::{CallKey, RevisionId};

#[derive(Debug, Default)]
pub(crate) struct Workload {
    /// Running or cold, oldest first.
    begun: List<CallKey>,
    links: Links<CallKey>,
    entries: SecondaryMap<RevisionId, Entry>,
    changed: Changed,
    piles: [Pile; BANDS],
}

#[derive(Debug, Default)]
struct Entry {
    /// How many compete for a core.
    calls: u64,
    parts: Vec<Part>,
}

/// So many calls that each need so much.
pub(crate) type Part = (u64, Need);

impl Workload {
    pub(crate) fn add_revision(&mut self, revision: RevisionId) {
        self.entries.insert(revision, Entry::default());
        self.changed.add_revision(revision);
    }

    /// It must have no ranked calls.
    pub(crate) fn remove_revision(&mut self, revision: RevisionId) {
        self.entries.remove(revision);
        self.changed.remove_revision(revision);
    }

    pub(super) fn join(&mut self, id: CallKey, call: &Call) {
        match call.stage {
            Stage::Ranked => {
                self.entries[call.revision].calls += 1;
                self.changed.push(call.revision);
            }
            Stage::Cold | Stage::Running(_) => self.begun.push_back(&mut self.links, id),
            Stage::Parked => {}
        }
    }

    pub(super) fn leave(&mut self, id: CallKey, call: &Call) {
        if !call.stage.is_queued() {
            self.begun.remove(&mut self.links, id);
        }
        let Some(entry) = self.entries.get_mut(call.revision) else {
            return;
        };
        entry.calls -= u64::from(call.stage == Stage::Ranked);
        if entry.calls > 0 {
            // The end of a call changes what the rest are expected to take.
            self.changed.push(call.revision);
        } else if !entry.parts.is_empty() {
            self.price(call.revision, Vec::new());
        }
    }

    /// A revision with ranked calls that are due to be priced.
    pub(crate) fn pop_changed(&mut self) -> Option<RevisionId> {
        std::iter::from_fn(|| self.changed.pop()).find(|&it| self.entries[it].calls > 0)
    }

    pub(crate) fn price(&mut self, revision: RevisionId, parts: Vec<Part>) {
        let entry = &mut self.entries[revision];
        for (calls, need) in std::mem::replace(&mut entry.parts, parts) {
            self.piles[band(need.key)].remove(calls, need);
        }
        for &(calls, need) in &entry.parts {
            self.piles[band(need.key)].add(calls, need);
        }
    }

    pub(crate) fn piles(&self) -> &[Pile; BANDS] {
        &self.piles
    }

    pub(crate) fn parts(&self, revision: RevisionId) -> &[Part] {
        self.entries.get(revision).map_or(&[], |it| &it.parts)
    }

    /// How many ranked calls each revision has.
    pub(crate) fn ranked(&self) -> impl Iterator<Item = (RevisionId, u64)> {
        let busy = self.entries.iter().filter(|(_, entry)| entry.calls > 0);
        busy.map(|(id, entry)| (id, entry.calls))
    }

    pub(crate) fn begun(&self) -> impl Iterator<Item = CallKey> {
        self.begun.iter(&self.links)
    }

    pub(crate) fn begun_calls(&self) -> usize {
        self.begun.len()
    }
}
