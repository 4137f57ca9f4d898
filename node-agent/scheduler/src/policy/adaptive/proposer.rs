//! Keeps the fair queue's entries true, by working out what each candidate would do.

use super::admission::Admission;
use super::backlog::Backlog;
use super::fair_queue::{Candidate, Entry, FairQueue};
use super::growth::Growth;
use super::job::UNWANTED;
use super::jobs::Jobs;
use super::memory::{self, MemoryWait};
use super::placement::{Placer, is_over_admitted};
use super::proposal::{Proposal, Step, estimate};
use crate::estimates::profile::Estimate;
use crate::estimates::share::Share;
use crate::estimates::waits::with_margin;
use crate::node::Node;
use crate::node::queue::Stage;
use crate::node::revisions::Image;
use crate::node::tenants::Account;
use crate::{CallKey, Nanos, RevisionId};

pub(super) struct Proposer<'a> {
    pub(super) node: &'a mut Node,
    pub(super) backlog: &'a mut Backlog,
    pub(super) order: &'a mut FairQueue,
    pub(super) memory: &'a mut MemoryWait,
    pub(super) jobs: &'a Jobs,
}

impl Proposer<'_> {
    /// What is to be served next. Entries go stale as cores and memory fill, so it is checked first.
    pub(super) fn first(&mut self) -> Option<Proposal> {
        self.mark_overdue();
        let mut latest = None;
        while let Some(revision) = self.node.queue.pop_touched() {
            if self.backlog.has_overdue(revision) || self.order.has_overdue_entry(revision) {
                self.renew(Candidate::Overdue(revision));
            }
            latest = self.renew(Candidate::Best(revision));
        }
        loop {
            let entry = self.order.first(&mut self.node.tenants)?;
            if latest.is_some_and(|it| it.entry == entry) {
                return latest;
            }
            latest = self.renew(entry.candidate);
        }
    }

    pub(super) fn renew(&mut self, candidate: Candidate) -> Option<Proposal> {
        let proposal = match candidate {
            Candidate::Best(revision) => self.for_best(revision),
            Candidate::Overdue(revision) => self.for_overdue(revision),
            Candidate::Job(sandbox) => Some(Proposal::to_resume(self.node, self.jobs, sandbox)),
        };
        (self.order).set(&self.node.tenants, candidate, proposal.map(|it| it.entry));
        proposal
    }

    fn mark_overdue(&mut self) {
        while let Some((due, id)) = next_overdue(self.node)
            && due <= self.node.now
        {
            self.node.queue.mark_overdue(id);
            let call = &self.node.queue[id];
            if call.stage == Stage::Ranked {
                self.backlog.add_overdue(call.revision);
                self.node.queue.touch(call.revision);
            }
        }
    }

    fn for_best(&mut self, revision: RevisionId) -> Option<Proposal> {
        self.node.revisions[revision]
            .sandbox_wait
            .end(self.node.now);
        let profile = &self.node.revisions[revision].profile;
        let (call, estimate) = self
            .backlog
            .best(revision, profile, || self.room(revision))?;
        let call = self.likeliest_in_time(call, estimate);
        self.for_call(Candidate::Best(revision), call, estimate)
    }

    fn for_overdue(&mut self, revision: RevisionId) -> Option<Proposal> {
        let first = self.node.queue.first(revision, Stage::Ranked);
        let call = first.filter(|_| self.backlog.has_overdue(revision))?;
        let estimate = estimate(self.node, call);
        self.for_call(Candidate::Overdue(revision), call, estimate)
    }

    fn for_call(
        &mut self,
        candidate: Candidate,
        call: CallKey,
        estimate: Estimate,
    ) -> Option<Proposal> {
        let revision = self.node.queue[call].revision;
        if self.node.budget().must_yield(revision) {
            self.node.wait_for_memory(revision);
        }
        if is_blocked(self.node, revision) {
            self.node.blocked.insert(revision);
            return None;
        }
        let cost = estimate.cost(|| self.room(revision));
        let cost = cost.saturating_add(self.cost_of_lateness(call, estimate));
        let node = &mut *self.node;
        let growth = Growth::new(self.backlog, self.jobs, self.memory);
        let (step, cost) = if let Some(sandbox) = node.pool.of(revision).warmest() {
            (Step::Run(call, sandbox), cost)
        } else if node.has_spare_start(revision) || node.refusal_for(revision).is_some() {
            (Step::Divert(call), 0)
        } else if node.may_not_start(revision) || !growth.pays(node, call, estimate) {
            return None;
        } else if node.revisions[revision].image != Image::Present {
            (Step::Divert(call), 0)
        } else {
            // Every call in its class gains from the start.
            let calls = self.backlog.class_of(&node.queue[call]).len() as Nanos;
            (
                Step::Start(call),
                cost.saturating_add(node.cold_start(revision) / calls),
            )
        };
        let account = Account {
            tenant: node.revisions[revision].tenant,
            is_overdue: matches!(candidate, Candidate::Overdue(_)),
        };
        let entry = Entry::new(candidate, account, cost, node.queue[call].serial);
        let proposal = Proposal {
            step,
            revision,
            estimate,
            entry,
        };
        // It steps aside for the warm calls behind it. With no sandbox idle there are none.
        if !self.memory.lets_pass(node, &proposal) && node.pool.memory().idle > 0 {
            self.memory.hold_back(revision);
            return None;
        }
        Some(proposal)
    }

    fn room(&self, revision: RevisionId) -> Option<Share> {
        // A long wait must not pass for a brief call and fill the reserve.
        let tenant = self.node.revisions[revision].tenant;
        if Admission::new(self.node, self.jobs, self.order).has_most_paused(tenant) {
            return None;
        }
        Placer::new(self.node, self.jobs, revision, None).room()
    }

    /// The first of a class or, while that one's caller is about to leave, the last.
    ///
    /// A call that has started must finish. In overload the oldest has just too little time left,
    /// so a node that went by arrival would work only for callers that have gone.
    fn likeliest_in_time(&self, first: CallKey, estimate: Estimate) -> CallKey {
        let (now, call) = (self.node.now, &self.node.queue[first]);
        let timeout =
            (self.node.revisions[call.revision].caller_timeout).guess(now - call.arrival.at);
        let leaves = (call.deadline).or(timeout.map(|it| call.arrival.at.saturating_add(it)));
        if leaves.is_none_or(|it| now.saturating_add(with_margin(estimate.time)) <= it) {
            return first;
        }
        self.backlog.class_of(call).back().unwrap_or(first)
    }

    /// What to add to the cost of a call that is known to take longer than its caller will wait.
    fn cost_of_lateness(&self, call: CallKey, estimate: Estimate) -> Nanos {
        let call = &self.node.queue[call];
        let is_late = |deadline| {
            self.node.now.saturating_add(estimate.time) > deadline
                && self.node.revisions[call.revision].profile.is_learned()
        };
        UNWANTED * Nanos::from(call.deadline.is_some_and(is_late))
    }
}

/// The queued call that will be overdue next, and when.
pub(super) fn next_overdue(node: &Node) -> Option<(Nanos, CallKey)> {
    let call = node.queue.oldest_timely()?;
    let due = (node.queue[call].since).saturating_add(node.config.overdue_after() + 1);
    Some((due, call))
}

pub(super) fn is_blocked(node: &Node, revision: RevisionId) -> bool {
    node.awaits_own_sandbox(revision)
        || !has_headroom(node, revision)
        || memory::may_not_grow(node, revision)
}

/// Parents that cannot be paused might all turn to computing, so they must also stay few.
pub(super) fn has_headroom(node: &Node, revision: RevisionId) -> bool {
    let is_crowding = node.callers.has_called(revision)
        && !node.revisions[revision].pausable
        && node.pool.of(revision).busy() > 0
        && node.cores.all().iter().all(is_over_admitted);
    !is_crowding && node.headroom().allows_any(revision)
}
