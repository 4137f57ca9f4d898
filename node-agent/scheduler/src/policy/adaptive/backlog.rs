//! The ranked calls, by class.
//!
//! A class's calls wait in one list and have one estimate, so what is learned from a call ranks all
//! the rest anew at no cost.

use slotmap::SecondaryMap;

use crate::collections::list::{Links, List};
use crate::estimates::profile::{Estimate, Profile};
use crate::estimates::share::Share;
use crate::node::queue::Call;
use crate::{CallKey, RevisionId};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    revisions: SecondaryMap<RevisionId, Lists>,
    links: Links<CallKey>,
}

#[derive(Debug, Default)]
struct Lists {
    /// Each oldest first.
    by_class: Vec<List<CallKey>>,
    /// How many of their calls are overdue.
    overdue: usize,
}

impl Backlog {
    pub(super) fn add_revision(&mut self, revision: RevisionId) {
        self.revisions.insert(revision, Lists::default());
    }

    pub(super) fn remove_revision(&mut self, revision: RevisionId) {
        self.revisions.remove(revision);
    }

    pub(super) fn insert(&mut self, id: CallKey, call: &Call) {
        let lists = &mut self.revisions[call.revision];
        lists.overdue += usize::from(call.is_overdue);
        if lists.by_class.len() <= call.class {
            lists.by_class.resize_with(call.class + 1, List::default);
        }
        lists.by_class[call.class].push_back(&mut self.links, id);
    }

    pub(super) fn remove(&mut self, id: CallKey, call: &Call) {
        let lists = &mut self.revisions[call.revision];
        lists.overdue -= usize::from(call.is_overdue);
        lists.by_class[call.class].remove(&mut self.links, id);
    }

    /// One of the revision's ranked calls has just become overdue.
    pub(super) fn add_overdue(&mut self, revision: RevisionId) {
        self.revisions[revision].overdue += 1;
    }

    pub(super) fn has_overdue(&self, revision: RevisionId) -> bool {
        self.revisions[revision].overdue > 0
    }

    /// The revision's classes that have calls.
    pub(super) fn classes(
        &self,
        revision: RevisionId,
        profile: &Profile,
    ) -> impl Iterator<Item = (&List<CallKey>, Estimate)> {
        let lists = self.revisions[revision]
            .by_class
            .iter()
            .zip(profile.classes());
        (lists.filter(|(list, _)| list.len() > 0))
            .map(|(list, class)| (list, profile.estimate(class)))
    }

    /// The first call of the revision's cheapest class.
    pub(super) fn best(
        &self,
        revision: RevisionId,
        profile: &Profile,
        room: impl Fn() -> Option<Share>,
    ) -> Option<(CallKey, Estimate)> {
        let classes = self.classes(revision, profile);
        let (list, estimate) = classes.min_by_key(|(_, estimate)| estimate.cost(&room))?;
        Some((list.front()?, estimate))
    }

    /// The calls in this ranked call's class, itself included.
    pub(super) fn class_of(&self, call: &Call) -> &List<CallKey> {
        &self.revisions[call.revision].by_class[call.class]
    }

    pub(super) fn newest_first(&self, class: &List<CallKey>) -> impl Iterator<Item = CallKey> {
        class.iter_back(&self.links)
    }
}
