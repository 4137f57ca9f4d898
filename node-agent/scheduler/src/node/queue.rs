//! Every call that has no answer yet.

mod call;
mod kinship;
mod lines;
mod occupancy;
mod ranking;
mod workload;

use std::collections::BTreeMap;
use std::ops::Index;

use corelane_model::Strategy;
use slotmap::{SecondaryMap, SlotMap};

pub(crate) use self::call::{Call, Kin, Stage};
use self::occupancy::Occupancy;
pub(crate) use self::occupancy::{Candidate, Resource};
use self::ranking::Ranking;
use self::workload::Workload;
use crate::adaptive::backlog::Backlog;
use crate::adaptive::turns::TenantId;
use crate::collections::list::{Links, List};
use crate::estimates::profile::Kind;
use crate::strategy::{Outlook, priority};
use crate::{CallId, Nanos, Request, RevisionId, SandboxId};

#[derive(Debug, Default)]
pub(crate) struct Queue {
    calls: SlotMap<CallId, Call>,
    arrivals: u64,
    strategy: Strategy,
    /// The order under every strategy but `Adaptive`, which has the backlog.
    ranked: Ranking,
    pub(crate) backlog: Backlog,
    pub(crate) occupancy: Occupancy,
    pub(crate) workload: Workload,
    /// The queued calls, oldest first: those that are overdue, and then the rest.
    overdue: List<CallId>,
    timely: List<CallId>,
    queued_links: Links<CallId>,
    queued_bytes: u128,
    lines: SecondaryMap<RevisionId, [List<CallId>; 3]>,
    line_links: Links<CallId>,
    /// The queued calls that others wait for, by their parent's serial number and their own.
    children: BTreeMap<(u64, u64), CallId>,
}

impl Queue {
    pub(crate) fn add_revision(&mut self, revision: RevisionId, tenant: TenantId) {
        self.lines.insert(revision, Default::default());
        self.backlog.add_revision(revision);
        self.occupancy.add_revision(revision, tenant);
        self.workload.add_revision(revision);
    }

    pub(crate) fn remove_revision(&mut self, revision: RevisionId) {
        self.backlog.remove_revision(revision);
        self.occupancy.remove_revision(revision);
        self.workload.remove_revision(revision);
    }

    /// An id for a call that is refused on arrival.
    pub(crate) fn spend_id(&mut self) -> CallId {
        let stage = Stage::Running(SandboxId::default());
        let id = self.insert(
            RevisionId::default(),
            stage,
            &Request::default(),
            Outlook::default(),
        );
        self.remove(id);
        id
    }

    pub(crate) fn insert(
        &mut self,
        revision: RevisionId,
        stage: Stage,
        request: &Request,
        outlook: Outlook,
    ) -> CallId {
        self.arrivals += 1;
        let id = self.calls.insert(Call {
            revision,
            stage,
            since: outlook.arrival + outlook.away,
            bytes: request.queued_bytes,
            kind: Kind::of(request),
            class: 0,
            is_overdue: false,
            waived: 0,
            kin: Kin::default(),
            deadline: None,
            is_abandoned: false,
            outlook,
            rank: (priority(self.strategy, &outlook), self.arrivals),
        });
        self.join_line(id);
        if stage.is_queued() {
            self.enqueue(id);
        }
        id
    }

    pub(crate) fn remove(&mut self, id: CallId) {
        self.leave_line(id);
        if self.calls[id].stage.is_queued() {
            self.dequeue(id);
        }
        let parent = self.calls.remove(id).and_then(|call| call.parent());
        if let Some(parent) = parent.and_then(|it| self.calls.get_mut(it)) {
            parent.kin.children -= 1;
        }
    }

    /// Moves a call to another stage, and perhaps to another revision.
    pub(crate) fn shift(&mut self, now: Nanos, id: CallId, revision: RevisionId, stage: Stage) {
        self.leave_line(id);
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
        self.join_line(id);
    }

    pub(crate) fn get(&self, id: CallId) -> Option<&Call> {
        self.calls.get(id)
    }

    pub(crate) fn running(&self) -> SecondaryMap<SandboxId, CallId> {
        let running = |(id, call): (CallId, &Call)| match call.stage {
            Stage::Running(sandbox) => Some((sandbox, id)),
            _ => None,
        };
        self.calls.iter().filter_map(running).collect()
    }

    /// The call that has been queued the longest.
    pub(crate) fn oldest(&self) -> Option<CallId> {
        self.overdue.front().or(self.timely.front())
    }

    pub(crate) fn oldest_timely(&self) -> Option<CallId> {
        self.timely.front()
    }

    /// Only under `Adaptive`, and for the oldest timely call.
    pub(crate) fn mark_overdue(&mut self, id: CallId) {
        self.timely.remove(&mut self.queued_links, id);
        self.overdue.push_back(&mut self.queued_links, id);
        let call = &mut self.calls[id];
        call.is_overdue = true;
        if call.stage == Stage::Ranked {
            self.backlog.add_overdue(call.revision);
        }
    }

    pub(crate) fn waive(&mut self, id: CallId, wait: Nanos) {
        self.calls[id].waived = wait;
    }

    pub(crate) fn set_deadline(&mut self, id: CallId, deadline: Nanos) {
        self.calls[id].deadline = Some(deadline);
        self.backlog.touch(self.calls[id].revision);
    }

    pub(crate) fn abandon(&mut self, id: CallId) {
        self.calls[id].is_abandoned = true;
    }

    pub(crate) fn queued_calls(&self) -> usize {
        self.overdue.len() + self.timely.len()
    }

    pub(crate) fn queued_bytes(&self) -> u128 {
        self.queued_bytes
    }

    fn enqueue(&mut self, id: CallId) {
        self.timely.push_back(&mut self.queued_links, id);
        self.queued_bytes += u128::from(self.calls[id].bytes);
        if let Some(key) = kinship::key(&self.calls[id]) {
            self.children.insert(key, id);
        }
    }

    fn dequeue(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        if std::mem::take(&mut call.is_overdue) {
            self.overdue.remove(&mut self.queued_links, id);
        } else {
            self.timely.remove(&mut self.queued_links, id);
        }
        self.queued_bytes -= u128::from(call.bytes);
        if let Some(key) = kinship::key(call) {
            self.children.remove(&key);
        }
    }
}

impl Index<CallId> for Queue {
    type Output = Call;

    fn index(&self, id: CallId) -> &Call {
        &self.calls[id]
    }
}
