//! Every call that has no answer yet. The order in which they get cores is the policy's.

mod call;
mod occupancy;
mod workload;

use std::collections::BTreeMap;
use std::ops::Index;

use slotmap::{SecondaryMap, SlotMap};

pub(crate) use self::call::{Call, Stage};
use self::occupancy::Occupancy;
pub(crate) use self::occupancy::{Candidate, Resource};
use self::workload::Workload;
use crate::collections::changed::Changed;
use crate::collections::list::{Links, List};
use crate::estimates::history::Arrival;
use crate::estimates::profile::Kind;
use crate::{CallKey, Nanos, Request, RevisionId, SandboxId, TenantId};

#[derive(Debug, Default)]
pub(crate) struct Queue {
    calls: SlotMap<CallKey, Call>,
    arrivals: u64,
    /// The queued calls, oldest first: those that are overdue, and then the rest.
    overdue: List<CallKey>,
    timely: List<CallKey>,
    queued_links: Links<CallKey>,
    queued_bytes: u128,
    /// Each revision's calls in each stage short of running.
    lists: SecondaryMap<RevisionId, [List<CallKey>; 3]>,
    list_links: Links<CallKey>,
    /// The queued calls that others wait for, by their parent's serial number and their own.
    children: BTreeMap<(u64, u64), CallKey>,
    changed: Changed,
    pub(crate) occupancy: Occupancy,
    pub(crate) workload: Workload,
}

impl Queue {
    pub(super) fn add_revision(&mut self, revision: RevisionId, tenant: TenantId) {
        self.lists.insert(revision, Default::default());
        self.changed.add_revision(revision);
        self.occupancy.add_revision(revision, tenant);
        self.workload.add_revision(revision);
    }

    pub(super) fn remove_revision(&mut self, revision: RevisionId) {
        self.changed.remove_revision(revision);
        self.occupancy.remove_revision(revision);
        self.workload.remove_revision(revision);
    }

    /// An id for a call that is refused on arrival.
    pub(super) fn spend_id(&mut self) -> CallKey {
        let (revision, request, arrival) = Default::default();
        let id = self.create(0, revision, Stage::Ranked, &request, arrival);
        self.calls.remove(id);
        id
    }

    pub(super) fn insert(
        &mut self,
        now: Nanos,
        revision: RevisionId,
        stage: Stage,
        request: &Request,
        arrival: Arrival,
    ) -> CallKey {
        let id = self.create(now, revision, stage, request, arrival);
        self.file(id);
        if stage.is_queued() {
            self.enqueue(id);
        }
        id
    }

    pub(super) fn remove(&mut self, id: CallKey) {
        self.unfile(id);
        if self.calls[id].stage.is_queued() {
            self.dequeue(id);
        }
        let parent = self.calls.remove(id).and_then(|call| call.parent());
        if let Some(parent) = parent.and_then(|it| self.calls.get_mut(it)) {
            parent.children -= 1;
        }
    }

    /// Moves a call to another stage, and perhaps to another revision.
    pub(super) fn shift(&mut self, now: Nanos, id: CallKey, revision: RevisionId, stage: Stage) {
        self.unfile(id);
        let call = &mut self.calls[id];
        let change = (call.stage.is_queued(), stage.is_queued());
        (call.revision, call.stage) = (revision, stage);
        if change != (true, true) {
            call.since = now;
        }
        match change {
            (true, false) => self.dequeue(id),
            (false, true) => self.enqueue(id),
            _ => {}
        }
        self.file(id);
    }

    /// Enters a call in the lists and totals of its revision and stage.
    pub(super) fn file(&mut self, id: CallKey) {
        let call = &self.calls[id];
        self.workload.join(id, call);
        if let Some(list) = call.stage.list() {
            self.lists[call.revision][list].push_back(&mut self.list_links, id);
        }
        if call.stage.is_queued() {
            self.occupancy.join(call);
        }
    }

    pub(super) fn unfile(&mut self, id: CallKey) {
        let call = &self.calls[id];
        self.workload.leave(id, call);
        if let Some(list) = call.stage.list() {
            self.lists[call.revision][list].remove(&mut self.list_links, id);
        }
        if call.stage.is_queued() {
            self.occupancy.leave(call);
        }
    }

    /// Notes that what the revision's calls could do with a core may have changed, for a policy
    /// that keeps such figures.
    pub(crate) fn touch(&mut self, revision: RevisionId) {
        self.changed.push(revision);
    }

    pub(crate) fn pop_touched(&mut self) -> Option<RevisionId> {
        self.changed.pop()
    }

    /// Only for the oldest timely call.
    pub(crate) fn mark_overdue(&mut self, id: CallKey) {
        self.timely.remove(&mut self.queued_links, id);
        self.overdue.push_back(&mut self.queued_links, id);
        self.calls[id].is_overdue = true;
    }

    pub(crate) fn set_class(&mut self, id: CallKey, class: usize) {
        self.calls[id].class = class;
    }

    pub(crate) fn waive(&mut self, id: CallKey, wait: Nanos) {
        self.calls[id].waived = wait;
    }

    pub(crate) fn set_deadline(&mut self, id: CallKey, deadline: Nanos) {
        self.calls[id].deadline = Some(deadline);
        self.touch(self.calls[id].revision);
    }

    pub(crate) fn abandon(&mut self, id: CallKey) {
        self.calls[id].is_abandoned = true;
    }

    /// Makes a call that has just been queued a child of `parent`, which is running.
    pub(crate) fn add_child(&mut self, parent: CallKey, child: CallKey) {
        self.calls[parent].children += 1;
        self.calls[child].parent = Some((parent, self.calls[parent].serial));
        let key = self.calls[child].child_key();
        self.children.extend(key.zip(Some(child)));
    }

    pub(crate) fn set_core_borrower(&mut self, parent: CallKey, child: CallKey) {
        self.calls[parent].core_borrower = Some(child);
    }

    pub(crate) fn waive_headroom(&mut self, id: CallKey) {
        self.calls[id].needs_no_headroom = true;
    }

    pub(crate) fn get(&self, id: CallKey) -> Option<&Call> {
        self.calls.get(id)
    }

    /// `None` unless the call is running.
    pub(crate) fn sandbox_of(&self, id: CallKey) -> Option<SandboxId> {
        match self.get(id)?.stage {
            Stage::Running(sandbox) => Some(sandbox),
            _ => None,
        }
    }

    pub(crate) fn is_waiting(&self, id: CallKey) -> bool {
        self.calls.contains_key(id) && self.sandbox_of(id).is_none()
    }

    pub(crate) fn is_queued(&self, id: CallKey) -> bool {
        self.get(id).is_some_and(|call| call.stage.is_queued())
    }

    /// One call of each busy sandbox.
    pub(crate) fn running(&self) -> SecondaryMap<SandboxId, CallKey> {
        let running = |id| Some((self.sandbox_of(id)?, id));
        self.calls.keys().filter_map(running).collect()
    }

    /// The queued calls, oldest first.
    pub(super) fn queued(&self) -> Vec<CallKey> {
        let lists = [&self.overdue, &self.timely].into_iter();
        lists.flat_map(|it| it.iter(&self.queued_links)).collect()
    }

    /// The call that has been queued the longest.
    pub(crate) fn oldest(&self) -> Option<CallKey> {
        self.overdue.front().or(self.timely.front())
    }

    pub(crate) fn oldest_timely(&self) -> Option<CallKey> {
        self.timely.front()
    }

    pub(crate) fn queued_calls(&self) -> usize {
        self.overdue.len() + self.timely.len()
    }

    pub(crate) fn queued_bytes(&self) -> u128 {
        self.queued_bytes
    }

    /// The first of a revision's calls to have reached a stage short of running.
    pub(crate) fn first(&self, revision: RevisionId, stage: Stage) -> Option<CallKey> {
        self.lists[revision][stage.list()?].front()
    }

    pub(crate) fn in_stage(
        &self,
        revision: RevisionId,
        stage: Stage,
    ) -> impl Iterator<Item = CallKey> {
        let list = stage.list().map(|list| &self.lists[revision][list]);
        list.into_iter().flat_map(|it| it.iter(&self.list_links))
    }

    pub(crate) fn newest_first(
        &self,
        revision: RevisionId,
        stage: Stage,
    ) -> impl Iterator<Item = CallKey> {
        let list = stage.list().map(|list| &self.lists[revision][list]);
        list.into_iter()
            .flat_map(|it| it.iter_back(&self.list_links))
    }

    pub(crate) fn count(&self, revision: RevisionId, stage: Stage) -> usize {
        let lists = &self.lists[revision];
        stage.list().map_or(0, |list| lists[list].len())
    }

    /// How many of a revision's calls have yet to run.
    pub(crate) fn waiting(&self, revision: RevisionId) -> usize {
        self.lists[revision].iter().map(List::len).sum()
    }

    /// `None` if it has none, or that has ended.
    pub(crate) fn parent_of(&self, call: CallKey) -> Option<&Call> {
        self.get(self.get(call)?.parent()?)
    }

    /// `first`, its parent and so on, as far as they still run.
    pub(crate) fn chain(&self, first: Option<CallKey>) -> impl Iterator<Item = (CallKey, &Call)> {
        let look_up = |id: Option<CallKey>| Some((id?, self.get(id?)?));
        std::iter::successors(look_up(first), move |(_, call)| look_up(call.parent()))
    }

    pub(crate) fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    /// The first queued child of the oldest parent with this serial number or a higher one, and
    /// that parent's.
    pub(crate) fn first_child_from(&self, serial: u64) -> Option<(u64, CallKey)> {
        let (&(parent, _), &child) = self.children.range((serial, 0)..).next()?;
        Some((parent, child))
    }

    pub(super) fn is_first_child(&self, id: CallKey) -> bool {
        let key = self.calls[id].child_key();
        let first = key.and_then(|(parent, _)| self.first_child_from(parent));
        first.is_some_and(|(_, first)| first == id)
    }

    fn create(
        &mut self,
        now: Nanos,
        revision: RevisionId,
        stage: Stage,
        request: &Request,
        arrival: Arrival,
    ) -> CallKey {
        self.arrivals += 1;
        self.calls.insert(Call {
            revision,
            stage,
            arrival,
            serial: self.arrivals,
            since: now,
            bytes: request.queued_bytes,
            kind: Kind::of(request),
            class: 0,
            is_overdue: false,
            waived: 0,
            deadline: None,
            is_abandoned: false,
            parent: None,
            children: 0,
            core_borrower: None,
            needs_no_headroom: false,
        })
    }

    fn enqueue(&mut self, id: CallKey) {
        self.timely.push_back(&mut self.queued_links, id);
        self.queued_bytes += u128::from(self.calls[id].bytes);
        if let Some(key) = self.calls[id].child_key() {
            self.children.insert(key, id);
        }
    }

    fn dequeue(&mut self, id: CallKey) {
        let call = &mut self.calls[id];
        if std::mem::take(&mut call.is_overdue) {
            self.overdue.remove(&mut self.queued_links, id);
        } else {
            self.timely.remove(&mut self.queued_links, id);
        }
        self.queued_bytes -= u128::from(call.bytes);
        if let Some(key) = call.child_key() {
            self.children.remove(&key);
        }
    }
}

impl Index<CallKey> for Queue {
    type Output = Call;

    fn index(&self, id: CallKey) -> &Call {
        &self.calls[id]
    }
}
