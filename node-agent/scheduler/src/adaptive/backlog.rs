//! The queued calls, by class.
//!
//! A class's calls wait in one line and share one estimate, so what is learned from a call ranks
//! all the rest anew at no cost.

use slotmap::SecondaryMap;

use super::profile::{Class, Estimate, Profile};
use super::share::Share;
use crate::changed::Changed;
use crate::list::Links;
use crate::queue::{Call, Stage};
use crate::{CallId, RevisionId};

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    functions: SecondaryMap<RevisionId, Entry>,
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
    pub(crate) fn add_function(&mut self, function: RevisionId) {
        self.functions.insert(function, Entry::default());
        self.changed.add_function(function);
    }

    pub(crate) fn remove_function(&mut self, function: RevisionId) {
        self.functions.remove(function);
        self.changed.remove_function(function);
    }

    pub(crate) fn profile(&mut self, function: RevisionId) -> &mut Profile {
        &mut self.functions[function].profile
    }

    pub(crate) fn known(&self, function: RevisionId) -> &Profile {
        &self.functions[function].profile
    }

    /// Neither function may have calls in line.
    pub(crate) fn inherit(&mut self, old: RevisionId, new: RevisionId) {
        *self.profile(new) = std::mem::take(self.profile(old));
    }

    pub(crate) fn join(&mut self, id: CallId, call: &mut Call) {
        let entry = &mut self.functions[call.function];
        if call.stage == Stage::Ranked {
            entry.overdue += usize::from(call.is_overdue);
            call.class = entry.profile.classify(call.kind);
            (entry.profile.classes[call.class].line).push_back(&mut self.class_links, id);
        }
        self.touch(call.function);
    }

    pub(crate) fn leave(&mut self, id: CallId, call: &Call) {
        let entry = &mut self.functions[call.function];
        if call.stage == Stage::Ranked {
            entry.overdue -= usize::from(call.is_overdue);
            (entry.profile.classes[call.class].line).remove(&mut self.class_links, id);
        }
        self.touch(call.function);
    }

    /// One of the calls in the function's lines has just become overdue.
    pub(crate) fn add_overdue(&mut self, function: RevisionId) {
        self.functions[function].overdue += 1;
        self.touch(function);
    }

    pub(crate) fn has_overdue(&self, function: RevisionId) -> bool {
        self.functions[function].overdue > 0
    }

    /// The first call of the function's cheapest class.
    pub(crate) fn best(
        &self,
        function: RevisionId,
        room: impl Fn() -> Share,
    ) -> Option<(CallId, Estimate)> {
        let profile = &self.functions[function].profile;
        let heads = profile.classes.iter();
        heads
            .filter_map(|class| Some((class.line.front()?, profile.estimate(class))))
            .min_by_key(|(_, estimate)| estimate.cost(&room))
    }

    pub(crate) fn newest_first(&self, class: &Class) -> impl Iterator<Item = CallId> {
        class.line.iter_back(&self.class_links)
    }

    /// Notes that the function's claim to a core may have changed.
    pub(crate) fn touch(&mut self, function: RevisionId) {
        self.changed.push(function);
    }

    pub(crate) fn pop_changed(&mut self) -> Option<RevisionId> {
        self.changed.pop()
    }
}
