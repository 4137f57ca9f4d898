//! The queued calls, by class.
//!
//! A class's calls wait in one line and share one estimate, so what is learned from a call ranks
//! all the rest anew at no cost.

use slotmap::SecondaryMap;

use crate::collections::changed::Changed;
use crate::collections::list::Links;
use crate::estimates::profile::{Class, Estimate, Profile};
use crate::estimates::share::Share;
use crate::node::queue::{Call, Stage};
use crate::{CallId, RevisionId};

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    revisions: SecondaryMap<RevisionId, Entry>,
    class_links: Links<CallId>,
    changed: Changed,
}

#[derive(Debug, Default)]
struct Entry {
    profile: Profile,
    /// How many of the calls in its lines are overdue.
    overdue: usize,
}

impl Backlog {
    pub(crate) fn add_revision(&mut self, revision: RevisionId) {
        self.revisions.insert(revision, Entry::default());
        self.changed.add_revision(revision);
    }

    pub(crate) fn remove_revision(&mut self, revision: RevisionId) {
        self.revisions.remove(revision);
        self.changed.remove_revision(revision);
    }

    pub(crate) fn profile(&mut self, revision: RevisionId) -> &mut Profile {
        &mut self.revisions[revision].profile
    }

    pub(crate) fn known(&self, revision: RevisionId) -> &Profile {
        &self.revisions[revision].profile
    }

    /// Neither revision may have calls in line.
    pub(crate) fn inherit(&mut self, old: RevisionId, new: RevisionId) {
        *self.profile(new) = std::mem::take(self.profile(old));
    }

    pub(crate) fn join(&mut self, id: CallId, call: &mut Call) {
        let entry = &mut self.revisions[call.revision];
        if call.stage == Stage::Ranked {
            entry.overdue += usize::from(call.is_overdue);
            call.class = entry.profile.classify(call.kind);
            (entry.profile.classes[call.class].line).push_back(&mut self.class_links, id);
        }
        self.touch(call.revision);
    }

    pub(crate) fn leave(&mut self, id: CallId, call: &Call) {
        let entry = &mut self.revisions[call.revision];
        if call.stage == Stage::Ranked {
            entry.overdue -= usize::from(call.is_overdue);
            (entry.profile.classes[call.class].line).remove(&mut self.class_links, id);
        }
        self.touch(call.revision);
    }

    /// One of the calls in the revision's lines has just become overdue.
    pub(crate) fn add_overdue(&mut self, revision: RevisionId) {
        self.revisions[revision].overdue += 1;
        self.touch(revision);
    }

    pub(crate) fn has_overdue(&self, revision: RevisionId) -> bool {
        self.revisions[revision].overdue > 0
    }

    /// The first call of the revision's cheapest class.
    pub(crate) fn best(
        &self,
        revision: RevisionId,
        room: impl Fn() -> Share,
    ) -> Option<(CallId, Estimate)> {
        let profile = &self.revisions[revision].profile;
        let heads = profile.classes.iter();
        heads
            .filter_map(|class| Some((class.line.front()?, profile.estimate(class))))
            .min_by_key(|(_, estimate)| estimate.cost(&room))
    }

    pub(crate) fn newest_first(&self, class: &Class) -> impl Iterator<Item = CallId> {
        class.line.iter_back(&self.class_links)
    }

    /// Notes that the revision's claim to a core may have changed.
    pub(crate) fn touch(&mut self, revision: RevisionId) {
        self.changed.push(revision);
    }

    pub(crate) fn pop_changed(&mut self) -> Option<RevisionId> {
        self.changed.pop()
    }
}
