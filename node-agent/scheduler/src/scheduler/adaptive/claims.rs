//! What each queued or paused call asks for, and at what cost.

use crate::adaptive::turns::{Account, Claim, Claimant, LEEWAY};
use crate::estimates::profile::Estimate;
use crate::estimates::share::Share;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::scheduler::revisions::Image;
use crate::{CallId, Nanos, RevisionId, SECOND, SandboxId, nanos};

/// A call that has waited this long is overdue. Most bursts are over by then.
const PATIENCE: Nanos = 150 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bid {
    pub(super) step: Step,
    pub(super) revision: RevisionId,
    pub(super) estimate: Estimate,
    pub(super) claim: Claim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Run(CallId, SandboxId),
    Resume(SandboxId),
    Start(CallId),
    /// It needs no core: it is refused, or waits for an image or a start that is under way.
    Divert(CallId),
}

impl Scheduler {
    /// Half of `max_wait` at most, which leaves the other half to get a turn in.
    pub(in crate::scheduler) fn patience(&self) -> Nanos {
        PATIENCE.min(nanos(self.config.max_wait) / 2)
    }

    pub(super) fn account_for(&self, revision: RevisionId, waited: Nanos) -> Account {
        Account {
            tenant: self.revisions[revision].tenant,
            is_overdue: waited > self.patience(),
        }
    }

    /// An overdue call may get its turn for being short. It then stays on that account for a little
    /// while, or the next short one would pause it at once, and so on down the whole queue.
    pub(super) fn keep_account(&mut self, call: CallId, account: Account) {
        let waited = self.now - self.queue[call].arrival();
        let most = self.patience() - LEEWAY.min(self.patience() / 4);
        let waived = if account.is_overdue {
            0
        } else {
            waited.saturating_sub(most)
        };
        self.queue.waive(call, waived);
    }

    /// The queued call that will be overdue next, and when.
    pub(super) fn next_overdue(&self) -> Option<(Nanos, CallId)> {
        let call = self.queue.oldest_timely()?;
        let due = self.queue[call].since.saturating_add(self.patience() + 1);
        Some((due, call))
    }

    /// The bid whose turn it is. Claims go stale as cores and memory fill, so it is checked first.
    pub(super) fn first_bid(&mut self) -> Option<Bid> {
        while let Some((due, call)) = self.next_overdue()
            && due <= self.now
        {
            self.queue.mark_overdue(call);
        }
        let mut latest = None;
        while let Some(revision) = self.queue.backlog.pop_changed() {
            if self.queue.backlog.has_overdue(revision)
                || self.revisions[revision].overdue_claim.is_some()
            {
                self.renew(Claimant::Overdue(revision));
            }
            latest = self.renew(Claimant::Revision(revision));
        }
        loop {
            let claim = self.adaptive.turns.first()?;
            if latest.is_some_and(|bid| bid.claim == claim) {
                return latest;
            }
            latest = self.renew(claim.claimant);
        }
    }

    pub(super) fn renew(&mut self, claimant: Claimant) -> Option<Bid> {
        let bid = match claimant {
            Claimant::Revision(revision) => self.bid_for_best(revision),
            Claimant::Overdue(revision) => self.bid_for_overdue(revision),
            Claimant::Job(sandbox) => Some(self.bid_for_job(sandbox)),
        };
        let filed = match claimant {
            Claimant::Revision(revision) => &mut self.revisions[revision].claim,
            Claimant::Overdue(revision) => &mut self.revisions[revision].overdue_claim,
            Claimant::Job(sandbox) => &mut self.adaptive.jobs[sandbox].claim,
        };
        let claim = bid.map(|bid| bid.claim);
        (self.adaptive.turns).replace(std::mem::replace(filed, claim), claim);
        bid
    }

    pub(in crate::scheduler) fn estimate(&mut self, call: CallId) -> Estimate {
        let (revision, kind) = (self.queue[call].revision, self.queue[call].kind);
        let profile = self.queue.backlog.profile(revision);
        let class = profile.classify(kind);
        profile.estimate(&profile.classes[class])
    }

    fn bid_for_best(&mut self, revision: RevisionId) -> Option<Bid> {
        self.count_stall(revision);
        let room = || self.room_for(revision, None);
        let (call, estimate) = self.queue.backlog.best(revision, room)?;
        let call = self.likeliest_in_time(call, estimate);
        self.bid_for_call(Claimant::Revision(revision), call, estimate)
    }

    fn bid_for_overdue(&mut self, revision: RevisionId) -> Option<Bid> {
        let first = self.queue.first(revision, Stage::Ranked);
        let call = first.filter(|_| self.queue.backlog.has_overdue(revision))?;
        let estimate = self.estimate(call);
        self.bid_for_call(Claimant::Overdue(revision), call, estimate)
    }

    fn bid_for_call(
        &mut self,
        claimant: Claimant,
        call: CallId,
        estimate: Estimate,
    ) -> Option<Bid> {
        let revision = self.queue[call].revision;
        if self.yields_memory(revision) {
            self.wait_for_memory(revision);
        }
        if self.is_blocked(revision) {
            self.block(revision);
            return None;
        }
        let cost = estimate.cost(|| self.room_for(revision, None));
        let cost = cost.saturating_add(self.cost_of_lateness(call, estimate));
        let (step, cost) = if let Some(sandbox) = self.pool.of(revision).warmest() {
            (Step::Run(call, sandbox), cost)
        } else if self.unclaimed_starts(revision) > 0 || self.refusal_for(revision).is_some() {
            (Step::Divert(call), 0)
        } else if self.may_not_start(revision) || !self.should_grow(call, estimate) {
            return None;
        } else if self.revisions[revision].image != Image::Present {
            (Step::Divert(call), 0)
        } else {
            // Every call in its line gains from the start.
            let start = self.cold_start(revision) / self.line_length(call);
            (Step::Start(call), cost.saturating_add(start))
        };
        let serial = self.queue[call].serial();
        let account = Account {
            tenant: self.revisions[revision].tenant,
            is_overdue: matches!(claimant, Claimant::Overdue(_)),
        };
        let bid = Bid {
            step,
            revision,
            estimate,
            claim: Claim::new(claimant, account, cost, serial),
        };
        // It steps aside for the warm calls behind it. With no sandbox idle there are none.
        if !self.may_pass_hungry(&bid) && self.pool.memory().idle > 0 {
            self.adaptive.held_back.insert(revision);
            return None;
        }
        Some(bid)
    }

    fn bid_for_job(&self, sandbox: SandboxId) -> Bid {
        let job = &self.adaptive.jobs[sandbox];
        let cost = job
            .rest()
            .cost(|| self.room_for(job.revision, Some(sandbox)));
        let claimant = Claimant::Job(sandbox);
        Bid {
            step: Step::Resume(sandbox),
            revision: job.revision,
            estimate: job.rest(),
            claim: Claim::new(claimant, job.account, cost, job.serial),
        }
    }

    fn room_for(&self, revision: RevisionId, sandbox: Option<SandboxId>) -> Share {
        // A long wait must not pass for a brief call and fill the reserve.
        if sandbox.is_none() && self.has_most_paused(self.revisions[revision].tenant) {
            return -1.0;
        }
        let reach = self.reach(revision, sandbox);
        (self.adaptive.seats).room(self.revisions[revision].pausable, &reach)
    }
}
