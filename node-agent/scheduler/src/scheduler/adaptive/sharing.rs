//! A sandbox with several calls is one job. It is ranked by its newest call, so that a long poll
//! does not hold back the short calls beside it, and has waited as long as any of them.

use super::reviews::GUEST_REVIEW;
use crate::adaptive::job::Role;
use crate::adaptive::turns::Claimant;
use crate::estimates::share::LIGHT;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, Nanos, SandboxId};

impl Scheduler {
    /// How long a call has run unfrozen, and the most contenders that it has had for its core.
    pub(in crate::scheduler) fn time_on_core(
        &mut self,
        call: CallId,
        sandbox: SandboxId,
    ) -> Option<(Nanos, f32)> {
        self.adaptive
            .jobs
            .contains_key(sandbox)
            .then(|| self.accrue(sandbox))?;
        let job = &self.adaptive.jobs[sandbox];
        let member = self.members(sandbox).iter().find(|it| it.call == call);
        let paused = job
            .paused
            .saturating_sub(member.map_or(0, |it| it.paused_before));
        let time = (self.now - self.queue[call].since).saturating_sub(paused);
        Some((time, job.meter.most_contenders))
    }

    /// Follows a change in a shared sandbox's calls. It keeps its review, or a stream of calls
    /// could put off its being measured, or paused, for ever.
    pub(in crate::scheduler) fn follow_newest(&mut self, sandbox: SandboxId) {
        let Some(newest) = self.members(sandbox).last().map(|it| it.call) else {
            return;
        };
        let Some((age, _)) = self.time_on_core(newest, sandbox) else {
            return;
        };
        let (kind, expected) = (self.queue[newest].kind, self.estimate(newest).time);
        let job = &self.adaptive.jobs[sandbox];
        let waits = self.members(sandbox).iter().map(|member| {
            let call = &self.queue[member.call];
            call.since - call.arrival() + job.paused.saturating_sub(member.paused_before)
        });
        let waited = waits.max().unwrap_or(0);
        let account = self.account_for(job.revision, waited);
        let is_abandoned = self.all_have_left(sandbox);

        let job = &mut self.adaptive.jobs[sandbox];
        job.is_abandoned = is_abandoned;
        (job.kind, job.age, job.expected) = (Some(kind), age, expected);
        (job.waited, job.account) = (waited, account);
        job.overrun = age.saturating_sub(expected);
        (job.left, job.trend) = (expected.saturating_sub(age).max(job.overrun), 0);
        match job.role {
            Role::Standing | Role::Paused => _ = self.renew(Claimant::Job(sandbox)),
            Role::Guest if age == 0 && job.due > self.now + GUEST_REVIEW => self.revise(sandbox),
            Role::Guest | Role::Owner => {}
        }
    }

    /// Given that one of its calls is abandoned, or that it may be shared.
    pub(super) fn all_have_left(&self, sandbox: SandboxId) -> bool {
        let mut members = self.members(sandbox).iter();
        members.all(|it| self.queue[it.call].is_abandoned)
    }

    /// Whether a call that is known to compute should have a free core, and not join `sandbox`.
    pub(in crate::scheduler) fn would_rather_spread(
        &mut self,
        call: CallId,
        sandbox: SandboxId,
    ) -> bool {
        let revision = self.queue[call].revision;
        let is_candidate = (self.adaptive.jobs.get(sandbox))
            .is_some_and(|it| it.role != Role::Guest)
            && self.queue[call].stage == Stage::Ranked
            && self.adaptive.hungry.is_none()
            && self.queue.backlog.known(revision).is_learned()
            && self.free_place(revision, None, 1.0).is_some()
            && !self.is_blocked(revision);
        if !is_candidate {
            return false;
        }
        let (estimate, own_pool) = (self.estimate(call), self.pool.of(revision));
        let may_start = own_pool.starting() == 0 && !self.may_not_start(revision);
        estimate.share >= LIGHT
            && (own_pool.warmest().is_some() || may_start && self.should_grow(call, estimate))
    }
}
