//! Whether a call whose turn has come may begin, and what its tenant gets instead if not.
//!
//! Each paused call holds a sandbox and takes its moments. They are bounded where calls begin, and
//! not where they are paused, or a tenant at the bound could keep its cores from all others.
//! Calls that were lent a core and turn to computing have begun already, and can overshoot the bound
//! by any number. They must not shut out other tenants, nor brief calls.

use super::claims::{Bid, Step};
use crate::adaptive::turns::{Account, Claim, Claimant, TenantId};
use crate::scheduler::Scheduler;
use crate::{MILLISECOND, Nanos, SandboxId};

/// A tenant with this many for each core pauses more of its own only for a `BRIEF` call.
pub(super) const MANY_PAUSED: usize = 8;
/// With this many for each core, only calls that are known to be `BRIEF` begin. A tenant's own count
/// twice, so that it leaves room for the others.
const TOO_MANY_PAUSED: usize = 24;
/// With this many, they also need a place in the reserve.
const MOST_PAUSED: usize = 32;
/// No more of one tenant's count against the others, as it stops here unless it overshoots.
pub(super) const MOST_OF_A_TENANT: usize = MOST_PAUSED / 2;
/// A call keeps its place until it ends, so those that only seemed brief cannot pile up.
const RESERVE: usize = MOST_PAUSED - TOO_MANY_PAUSED;
/// Such a call soon gives its seat back.
const BRIEF: Nanos = 100 * MILLISECOND;

impl Scheduler {
    pub(super) fn may_begin(&self, bid: &Bid) -> bool {
        match bid.step {
            Step::Resume(_) | Step::Divert(_) => true,
            Step::Run(..) | Step::Start(_) => {
                self.leaves_few_paused(&bid.claim) && !self.lacks_memory(bid)
            }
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

    pub(super) fn has_most_paused(&self, tenant: TenantId) -> bool {
        self.paused_per_core(tenant) >= MOST_PAUSED
    }

    /// Gives a job that is beginning a place in the reserve, if it is let in only for being brief.
    pub(super) fn book_reserve(&mut self, sandbox: SandboxId) {
        let job = &self.adaptive.jobs[sandbox];
        let tenant = job.account.tenant;
        if !self.adaptive.unseated.is_empty()
            && job.expected < BRIEF
            && self.paused_per_core(tenant) >= TOO_MANY_PAUSED
            && self.has_reserve(tenant)
        {
            self.adaptive.reserve.push((sandbox, tenant));
        }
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
        let is_at_limit = matches!(bid.step, Step::Start(_))
            && self.pool.of(bid.revision).warm_ups.len() == 0
            && !self.can_fit_tenant(bid.revision);
        is_at_limit || self.exceeds_share(bid.revision)
    }

    fn leaves_few_paused(&self, claim: &Claim) -> bool {
        let (Claimant::Revision(revision) | Claimant::Overdue(revision)) = claim.claimant else {
            return true;
        };
        let tenant = claim.account.tenant;
        let each = self.paused_per_core(tenant);
        let is_brief = || claim.cost < BRIEF && self.queue.backlog.known(revision).is_learned();
        each < TOO_MANY_PAUSED || (is_brief() && (each < MOST_PAUSED || self.has_reserve(tenant)))
    }

    fn paused_per_core(&self, tenant: TenantId) -> usize {
        let turns = &self.adaptive.turns;
        (turns.counted_unseated() + turns.unseated(tenant)) / self.config.cores.max(1)
    }

    /// Here too a tenant's own count twice.
    fn has_reserve(&self, tenant: TenantId) -> bool {
        let reserve = &self.adaptive.reserve;
        let own = reserve.iter().filter(|it| it.1 == tenant).count();
        reserve.len() + own < RESERVE * self.config.cores
    }
}
