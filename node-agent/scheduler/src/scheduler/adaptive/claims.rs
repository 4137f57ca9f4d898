//! What each queued or paused call asks for, and at what cost.

use crate::adaptive::profile::Estimate;
use crate::adaptive::turns::{AccountId, Claim, Claimant};
use crate::queue::Stage;
use crate::scheduler::Scheduler;
use crate::scheduler::functions::Image;
use crate::{CallId, FunctionId, Nanos, SECOND, SandboxId, nanos};

/// A call that has waited this long is overdue. Most bursts are over by then.
const PATIENCE: Nanos = 150 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bid {
    pub(super) step: Step,
    pub(super) function: FunctionId,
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
    pub(super) fn patience(&self) -> Nanos {
        PATIENCE.min(nanos(self.config.max_wait) / 2)
    }

    pub(super) fn account_for(&self, function: FunctionId, waited: Nanos) -> AccountId {
        if waited > self.patience() {
            self.adaptive.turns.overdue
        } else {
            self.functions[function].account
        }
    }

    /// The oldest queued call, and when it is overdue.
    pub(super) fn next_overdue(&self) -> Option<(Nanos, CallId)> {
        let call = self.queue.oldest()?;
        let due = self.queue[call].since.saturating_add(self.patience() + 1);
        Some((due, call))
    }

    /// The bid whose turn it is. Claims go stale as cores and memory fill, so it is checked first.
    pub(super) fn first_bid(&mut self) -> Option<Bid> {
        let mut latest = None;
        while let Some(function) = self.queue.backlog.pop_changed() {
            latest = self.renew(Claimant::Function(function));
        }
        match self.next_overdue().filter(|&(due, _)| due <= self.now) {
            Some((_, call)) => _ = self.renew(Claimant::Oldest(call)),
            None => (self.adaptive.turns).replace(self.adaptive.oldest.take(), None),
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
            Claimant::Function(function) => self.bid_for_best(function),
            Claimant::Oldest(call) => self.bid_for_oldest(call),
            Claimant::Job(sandbox) => Some(self.bid_for_job(sandbox)),
        };
        let filed = match claimant {
            Claimant::Function(function) => &mut self.functions[function].claim,
            Claimant::Oldest(_) => &mut self.adaptive.oldest,
            Claimant::Job(sandbox) => &mut self.adaptive.jobs[sandbox].claim,
        };
        let claim = bid.map(|bid| bid.claim);
        (self.adaptive.turns).replace(std::mem::replace(filed, claim), claim);
        bid
    }

    pub(super) fn estimate(&mut self, call: CallId) -> Estimate {
        let (function, kind) = (self.queue[call].function, self.queue[call].kind);
        let profile = self.queue.backlog.profile(function);
        let class = profile.classify(kind);
        profile.estimate(&profile.classes[class])
    }

    fn bid_for_best(&mut self, function: FunctionId) -> Option<Bid> {
        self.count_stall(function);
        let room = || self.adaptive.seats.room();
        let (call, estimate) = self.queue.backlog.best(function, room)?;
        let account = self.functions[function].account;
        self.bid_for_call(Claimant::Function(function), account, call, estimate)
    }

    fn bid_for_oldest(&mut self, call: CallId) -> Option<Bid> {
        if self.queue[call].stage != Stage::Ranked {
            return None;
        }
        let (account, estimate) = (self.adaptive.turns.overdue, self.estimate(call));
        self.bid_for_call(Claimant::Oldest(call), account, call, estimate)
    }

    fn bid_for_call(
        &mut self,
        claimant: Claimant,
        account: AccountId,
        call: CallId,
        estimate: Estimate,
    ) -> Option<Bid> {
        let function = self.queue[call].function;
        let cost = estimate.cost(|| self.adaptive.seats.room());
        let (step, cost) = if let Some(sandbox) = self.pool.stock(function).warmest() {
            (Step::Run(call, sandbox), cost)
        } else if self.unclaimed_starts(function) > 0 || self.is_too_large(function) {
            (Step::Divert(call), 0)
        } else if !self.should_grow(call, estimate) {
            return None;
        } else if self.functions[function].image != Image::Present {
            (Step::Divert(call), 0)
        } else {
            // Every call in its line gains from the start.
            let start = self.cold_start(function) / self.line_length(call);
            (Step::Start(call), cost.saturating_add(start))
        };
        let serial = self.queue[call].serial();
        Some(Bid {
            step,
            function,
            estimate,
            claim: self.adaptive.turns.claim(claimant, account, cost, serial),
        })
    }

    fn bid_for_job(&self, sandbox: SandboxId) -> Bid {
        let job = &self.adaptive.jobs[sandbox];
        let cost = job.rest().cost(|| self.adaptive.seats.room());
        let claimant = Claimant::Job(sandbox);
        Bid {
            step: Step::Resume(sandbox),
            function: job.function,
            estimate: job.rest(),
            claim: (self.adaptive.turns).claim(claimant, job.account, cost, job.serial),
        }
    }
}
