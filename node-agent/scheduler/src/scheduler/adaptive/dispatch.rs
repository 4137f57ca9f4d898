//! Finds the first claim a place, at another's expense if that pays.

use super::claims::{Bid, Step};
use crate::adaptive::job::{Job, Role};
use crate::adaptive::seats::Reach;
use crate::adaptive::turns::LEEWAY;
use crate::scheduler::Scheduler;
use crate::{CallId, MILLISECOND, Nanos, SandboxId};

/// A freeze and a thaw, each about 0.3 ms, and the caches that go cold.
const PAUSE_COST: Nanos = MILLISECOND;

/// A job with more left than this is much longer than the bid. The margin keeps errors in estimates
/// from making like calls pause each other.
fn pause_bar(bid: &Bid) -> Nanos {
    (bid.claim.cost).saturating_add(bid.claim.cost / 4 + PAUSE_COST)
}

impl Scheduler {
    /// Serves claims in order, and says whether a call is left waiting for memory.
    pub(super) fn dispatch_adaptively(&mut self) -> bool {
        loop {
            self.fill_shared();
            self.feed_hungry();
            let Some(bid) = self.first_bid() else {
                break;
            };
            if !self.may_begin(&bid) {
                self.serve_instead(&bid);
            } else if !self.may_pass_hungry(&bid) {
                break;
            } else if !self.serve(bid) {
                if !self.reach(bid.revision, None).is_confined() {
                    break;
                }
                self.adaptive.turns.pass(bid.claim.account);
            }
        }
        self.adaptive.turns.readmit();
        // Only by finishing can paused calls give up the memory that the hungry one needs.
        while self.adaptive.hungry.is_some()
            && let Some(&(_, sandbox)) = self.adaptive.unseated.first()
            && let job = &self.adaptive.jobs[sandbox]
            && let Some(place) = self.free_place(job.revision, Some(sandbox), job.share)
        {
            self.assign(sandbox, place);
        }
        self.adaptive.hungry.is_some()
    }

    /// Runs a call whose turn has come already. With no place free, it stands for one.
    pub(in crate::scheduler) fn run_now(&mut self, call: CallId, id: SandboxId, is_new: bool) {
        let estimate = self.estimate(call);
        let place = self.any_place(self.pool[id].revision, Some(id), estimate.share);
        self.begin_call(call, id, estimate, place, is_new);
    }

    /// Says whether it found a place, or needed none.
    pub(super) fn serve(&mut self, bid: Bid) -> bool {
        let (sandbox, share) = match bid.step {
            Step::Run(_, sandbox) | Step::Resume(sandbox) => (Some(sandbox), bid.estimate.share),
            Step::Start(_) => (None, 1.0),
            Step::Divert(call) => {
                self.divert(call);
                return true;
            }
        };
        let free = self.free_place(bid.revision, sandbox, share);
        let Some(place) = free.or_else(|| {
            let reach = self.reach(bid.revision, sandbox);
            Some((Role::Owner, self.seat_to_take(&bid, &reach)?))
        }) else {
            return false;
        };
        if let Step::Run(call, _) | Step::Start(call) = bid.step {
            self.keep_account(call, bid.claim.account);
        }
        match bid.step {
            Step::Run(call, sandbox) => self.begin_call(call, sandbox, bid.estimate, place, false),
            Step::Resume(sandbox) => self.assign(sandbox, place),
            Step::Start(call) | Step::Divert(call) => self.grow(call, place),
        }
        true
    }

    /// The core of the owner that stands worst, if it should give way to `claim`.
    fn seat_to_take(&mut self, bid: &Bid, reach: &Reach) -> Option<usize> {
        let bar = pause_bar(bid);
        loop {
            let mut worst = None;
            for (index, core) in self.adaptive.seats.cores.iter().enumerate() {
                let Some(owner) = core.owner else {
                    continue;
                };
                let job = &self.adaptive.jobs[owner];
                let left = job.rank(job.left_at(self.now));
                // This settles most cores.
                if (left <= bar && job.account == bid.claim.account) || !reach.contains(index) {
                    continue;
                }
                let is_crowded =
                    core.is_doubled() || (core.backdrop > 0 && matches!(bid.step, Step::Start(_)));
                let can_leave = !is_crowded || self.may_pause(job) || self.holds_up(job, bid);
                if can_leave && self.gives_way(job, left, bid) {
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

    /// Whether the job is a slow start, and the bid that of a call that could run at once.
    fn holds_up(&self, job: &Job, bid: &Bid) -> bool {
        job.is_slow_start(self.now) && !matches!(bid.step, Step::Start(_))
    }

    fn gives_way(&self, job: &Job, left: Nanos, bid: &Bid) -> bool {
        let is_much_longer = left > pause_bar(bid);
        if job.kind.is_none() && job.revision == bid.revision && !self.holds_up(job, bid) {
            false
        } else if job.account == bid.claim.account {
            is_much_longer && !job.account.is_overdue && self.may_pause_own(&bid.claim)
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
}
