//! Finds the first claim a place, at another's expense if that pays.

use super::claims::{Bid, Step};
use crate::adaptive::job::{Job, Role};
use crate::adaptive::share::{LIGHT, Share};
use crate::adaptive::turns::{Claim, LEEWAY};
use crate::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, MILLISECOND, Nanos, Refusal, SandboxId};

/// A freeze and a thaw, each about 0.3 ms, and the caches that go cold.
const PAUSE_COST: Nanos = MILLISECOND;
/// Each paused call holds a sandbox and takes its moments. A tenant with this many for each core
/// pauses more of its own only for a `BRIEF` call, which soon gives the seat back.
pub(super) const MOST_PAUSED: usize = 8;
const BRIEF: Nanos = 100 * MILLISECOND;

pub(super) type Place = (Role, usize);

impl Scheduler {
    /// Serves claims in order, and says whether a call is left waiting for memory.
    pub(in crate::scheduler) fn dispatch_adaptively(&mut self) -> bool {
        loop {
            self.feed_hungry();
            let Some(bid) = self.first_bid() else {
                break;
            };
            if !(self.may_pass_hungry(&bid) && self.serve(bid)) {
                break;
            }
        }
        // Only by finishing can paused calls give up the memory that the hungry one needs.
        while self.adaptive.hungry.is_some()
            && let Some(&(_, sandbox)) = self.adaptive.unseated.first()
            && let Some(place) = self.free_place(Some(sandbox), self.adaptive.jobs[sandbox].share)
        {
            self.assign(sandbox, place);
        }
        self.adaptive.hungry.is_some()
    }

    /// Runs a call whose turn has come already. With no place free, it stands for one.
    pub(in crate::scheduler) fn run_now(&mut self, call: CallId, id: SandboxId, is_new: bool) {
        let estimate = self.estimate(call);
        let place = self.any_place(Some(id), estimate.share);
        self.begin_call(call, id, estimate, place, is_new);
    }

    pub(super) fn any_place(&self, sandbox: Option<SandboxId>, share: Share) -> Place {
        let beside = || (Role::Standing, self.quietest(sandbox));
        self.free_place(sandbox, share).unwrap_or_else(beside)
    }

    /// Says whether the next bid may have a try.
    fn serve(&mut self, bid: Bid) -> bool {
        let (sandbox, share) = match bid.step {
            Step::Run(_, sandbox) | Step::Resume(sandbox) => (Some(sandbox), bid.estimate.share),
            Step::Start(_) => (None, 1.0),
            Step::Divert(call) => {
                self.divert(call);
                return true;
            }
        };
        let free = self.free_place(sandbox, share);
        let Some(place) = free.or_else(|| Some((Role::Owner, self.seat_to_take(&bid)?))) else {
            return false;
        };
        match bid.step {
            Step::Run(call, sandbox) => self.begin_call(call, sandbox, bid.estimate, place, false),
            Step::Resume(sandbox) => self.assign(sandbox, place),
            Step::Start(call) | Step::Divert(call) => self.grow(call, place),
        }
        true
    }

    fn divert(&mut self, call: CallId) {
        let function = self.queue[call].function;
        if self.unclaimed_starts(function) > 0 {
            self.queue.shift(self.now, call, function, Stage::Cold);
        } else if self.is_too_large(function) {
            self.refuse(call, Refusal::TooLarge);
        } else {
            self.prepare(function);
            self.queue.shift(self.now, call, function, Stage::Parked);
        }
    }

    fn quietest(&self, sandbox: Option<SandboxId>) -> usize {
        let last = sandbox.and_then(|it| self.pool[it].lane?.seat());
        self.adaptive.seats.quietest(sandbox, last)
    }

    fn free_place(&self, sandbox: Option<SandboxId>, share: Share) -> Option<Place> {
        let cores = &self.adaptive.seats.cores;
        if share >= LIGHT && !self.adaptive.seats.has_free() {
            return None;
        }
        let job = sandbox.and_then(|it| self.adaptive.jobs.get(it));
        // A standing job's own load must not drive it from a core that it has to itself.
        let index = match job.filter(|it| it.role == Role::Standing) {
            Some(job) if cores.get(job.core).is_some_and(|it| it.owner.is_none()) => job.core,
            _ => self.quietest(sandbox),
        };
        if share < LIGHT {
            let pausable = sandbox.is_none_or(|it| self.functions[self.pool[it].function].pausable);
            let has_room = |&it: &usize| share <= cores[it].room() && cores[it].admits(pausable);
            let other = || self.adaptive.seats.lender(pausable).filter(has_room);
            if let Some(index) = Some(index).filter(has_room).or_else(other) {
                return Some((Role::Guest, index));
            }
        }
        cores[index].owner.is_none().then_some((Role::Owner, index))
    }

    /// The core of the owner that stands worst, if it should give way to `claim`.
    fn seat_to_take(&mut self, bid: &Bid) -> Option<usize> {
        loop {
            let mut worst = None;
            for core in &self.adaptive.seats.cores {
                let Some(owner) = core.owner else { continue };
                let job = &self.adaptive.jobs[owner];
                let left = job.rank(job.left_at(self.now));
                if self.gives_way(job, left, bid) && (!core.is_doubled() || self.may_pause(job)) {
                    worst = worst.max(Some((
                        self.adaptive.turns.standing(job.account, left),
                        owner,
                    )));
                }
            }
            let (_, sandbox) = worst?;
            // Its class may have learned something since its last review.
            self.revise(sandbox);
            let job = &self.adaptive.jobs[sandbox];
            if self.gives_way(job, job.rank(job.left), bid) {
                return Some(job.core);
            }
        }
    }

    #[inline]
    fn gives_way(&self, job: &Job, left: Nanos, bid: &Bid) -> bool {
        // The margin keeps errors in estimates from making like calls pause each other.
        let is_much_longer = left.saturating_sub(bid.claim.cost) > bid.claim.cost / 4 + PAUSE_COST;
        if job.kind.is_none() && job.function == bid.function {
            false
        } else if job.account == bid.claim.account {
            is_much_longer && !job.account.is_overdue && self.has_room_to_pause(&bid.claim)
        } else {
            let (turns, claim) = (&self.adaptive.turns, &bid.claim);
            turns.standing(claim.account, claim.cost) < turns.standing(job.account, left)
                && (is_much_longer || (left > 10 * PAUSE_COST && self.has_had_its_share(job, bid)))
        }
    }

    fn has_had_its_share(&self, job: &Job, bid: &Bid) -> bool {
        let turns = &self.adaptive.turns;
        let lead = turns
            .used(job.account)
            .saturating_sub(turns.used(bid.claim.account));
        // Being overdue is no reason to pass an older call of one's own tenant, nor the reverse.
        let is_rival =
            job.account.tenant != bid.claim.account.tenant || bid.claim.serial < job.serial;
        lead > LEEWAY / 2 && is_rival
    }

    /// A call that has begun only changes places with the one that it pauses.
    fn has_room_to_pause(&self, claim: &Claim) -> bool {
        claim.has_begun()
            || claim.cost < BRIEF
            || self.adaptive.turns.unseated(claim.account.tenant) < MOST_PAUSED * self.config.cores
    }
}
