//! Whether a call whose turn has come may begin, and what its tenant gets instead if not.
//!
//! Each paused call holds a sandbox and takes its moments. They are bounded where calls begin, and
//! not where they are paused, or a tenant at the bound could keep its cores from all others.

use super::claims::{Bid, Step};
use crate::adaptive::turns::{Account, Claim, Claimant};
use crate::scheduler::Scheduler;
use crate::{MILLISECOND, Nanos};

/// A tenant with this many for each core pauses more of its own only for a `BRIEF` call.
pub(super) const MANY_PAUSED: usize = 8;
/// With this many for each core, only calls that are known to be `BRIEF` begin. A tenant's own count
/// twice, so that it leaves room for the others.
const TOO_MANY_PAUSED: usize = 24;
/// With this many, none does.
const MOST_PAUSED: usize = 32;
/// Such a call soon gives its seat back.
const BRIEF: Nanos = 100 * MILLISECOND;

impl Scheduler {
    pub(super) fn may_begin(&self, bid: &Bid) -> bool {
        match bid.step {
            Step::Resume(_) | Step::Divert(_) => true,
            Step::Run(..) => self.leaves_few_paused(&bid.claim),
            Step::Start(_) => self.leaves_few_paused(&bid.claim) && !self.lacks_memory(bid),
        }
    }

    /// Serves a later claim of the tenant whose `bid` may not begin, or else lets the others pass.
    pub(super) fn serve_instead(&mut self, bid: &Bid) {
        let (own, tenant) = (bid.claim.account, bid.claim.account.tenant);
        if self.lacks_memory(bid) {
            // Only by finishing can its calls give up memory, and no other of them may take that.
            let accounts = [false, true].map(|is_overdue| Account { tenant, is_overdue });
            if !(accounts.iter()).any(|&it| self.serve_first(it, |_, claim| claim.has_begun())) {
                accounts
                    .into_iter()
                    .for_each(|it| self.adaptive.turns.pass(it));
            }
        } else if !self.serve_first(own, Self::leaves_few_paused)
            && !self.serve_first(own, |_, claim| claim.has_begun())
        {
            self.adaptive.turns.pass(own);
        }
    }

    /// A call that has begun only changes places with the one that it pauses.
    pub(super) fn may_pause_own(&self, claim: &Claim) -> bool {
        claim.has_begun()
            || claim.cost < BRIEF
            || self.adaptive.turns.unseated(claim.account.tenant) < MANY_PAUSED * self.config.cores
    }

    fn serve_first(&mut self, account: Account, suits: impl Fn(&Self, &Claim) -> bool) -> bool {
        loop {
            let found = self
                .adaptive
                .turns
                .claims(account)
                .find(|it| suits(self, it));
            let Some(&claim) = found else {
                return false;
            };
            if let Some(bid) = self.renew(claim.claimant).filter(|it| it.claim == claim) {
                return self.may_begin(&bid) && self.may_pass_hungry(&bid) && self.serve(bid);
            }
        }
    }

    fn lacks_memory(&self, bid: &Bid) -> bool {
        matches!(bid.step, Step::Start(_))
            && self.pool.stock(bid.function).warm_ups.len() == 0
            && !self.can_fit_tenant(bid.function)
    }

    fn leaves_few_paused(&self, claim: &Claim) -> bool {
        let (Claimant::Function(function) | Claimant::Overdue(function)) = claim.claimant else {
            return true;
        };
        let own = self.adaptive.turns.unseated(claim.account.tenant);
        let each = (self.adaptive.unseated.len() + own) / self.config.cores.max(1);
        let is_brief = || claim.cost < BRIEF && self.queue.backlog.known(function).is_learned();
        each < TOO_MANY_PAUSED || (each < MOST_PAUSED && is_brief())
    }
}
