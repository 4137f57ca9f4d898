//! Puts jobs on cores, and takes them off.

use super::places::Place;
use crate::adaptive::job::{Job, Role};
use crate::adaptive::turns::{Account, Claimant};
use crate::estimates::profile::Estimate;
use crate::estimates::share::part;
use crate::node::cores::Grant;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{Action, CallId, MILLISECOND, Nanos, Placement, SandboxId, nanos};

/// A guest may use twice the CPU time expected of it before its readings count, but no more than this.
const MOST_ALLOWANCE: Nanos = 250 * MILLISECOND;

impl Scheduler {
    pub(super) fn begin_call(
        &mut self,
        call: CallId,
        sandbox: SandboxId,
        estimate: Estimate,
        place: Place,
        is_cold: bool,
    ) {
        let (revision, waited) = (self.queue[call].revision, self.now - self.queue[call].since);
        self.vacate(sandbox);
        let grant = Some(Grant::Seat(place.1));
        self.pool.shift(self.now, sandbox, State::Busy, grant);
        (self.queue).shift(self.now, call, revision, Stage::Running(sandbox));
        self.add_call(call, sandbox, estimate);
        self.book_reserve(sandbox);
        self.occupy(sandbox, place);
        self.send_first_call(
            call,
            sandbox,
            Placement::Core(place.1),
            is_cold.then_some(waited),
        );
    }

    pub(super) fn add_call(&mut self, id: CallId, sandbox: SandboxId, estimate: Estimate) {
        let call = &self.queue[id];
        let (revision, kind, waited) = (call.revision, call.kind, call.since - call.arrival());
        let job = Job {
            revision,
            account: self.account_for(revision, waited.saturating_sub(call.waived)),
            kind: Some(kind),
            call: Some(id),
            serial: call.serial(),
            since: self.now,
            waited,
            waived: call.waived,
            ran: self.now - call.since,
            age: self.now - call.since,
            expected: estimate.time,
            share: estimate.share,
            allowance: part(estimate.time, 2.0 * estimate.share).min(MOST_ALLOWANCE),
            ..Job::default()
        };
        self.adaptive.jobs.insert(sandbox, job);
        self.queue.backlog.profile(revision).has_run = true;
    }

    pub(super) fn begin_start(&mut self, sandbox: SandboxId, account: Account, place: Place) {
        let (revision, state) = (self.pool[sandbox].revision, self.pool[sandbox].state);
        (self.pool).shift(self.now, sandbox, state, Some(Grant::Seat(place.1)));
        let job = Job {
            revision,
            account,
            since: self.now,
            expected: self.cold_start(revision),
            share: 1.0,
            ..Job::default()
        };
        self.adaptive.jobs.insert(sandbox, job);
        self.occupy(sandbox, place);
    }

    /// Gives a job another role or core.
    pub(super) fn assign(&mut self, sandbox: SandboxId, (role, core): Place) {
        self.lift(sandbox);
        let job = &self.adaptive.jobs[sandbox];
        let (was_paused, moves) = (job.role == Role::Paused, job.core != core);
        if moves {
            (self.pool).shift(self.now, sandbox, State::Busy, Some(Grant::Seat(core)));
        }
        self.occupy(sandbox, (role, core));
        if role == Role::Paused && !was_paused {
            self.actions.push_back(Action::Pause { sandbox });
        } else if role != Role::Paused && (was_paused || moves) {
            let placement = Placement::Core(core);
            self.actions
                .push_back(Action::Resume { sandbox, placement });
        }
    }

    pub(in crate::scheduler) fn end_job(&mut self, sandbox: SandboxId) -> Option<Job> {
        self.adaptive
            .jobs
            .contains_key(sandbox)
            .then(|| self.lift(sandbox))?;
        self.adaptive.reserve.retain(|it| it.0 != sandbox);
        self.adaptive.jobs.remove(sandbox)
    }

    /// Lets a sandbox that has gone idle stay unfrozen if its core's seat is free, and says so.
    pub(in crate::scheduler) fn reside(&mut self, sandbox: SandboxId, core: usize) -> bool {
        let core = self.adaptive.seats.cores.get_mut(core);
        let Some(core) = core.filter(|core| core.owner.is_none()) else {
            return false;
        };
        if let Some(other) = core.resident.replace(sandbox) {
            self.freeze(other);
        }
        true
    }

    pub(super) fn may_pause(&self, job: &Job) -> bool {
        job.kind.is_some()
            && job.waited < nanos(self.config.max_wait)
            && self.revisions[job.revision].pausable
    }

    /// Puts a job that is on no core on one, whose owner makes way if need be.
    pub(super) fn occupy(&mut self, sandbox: SandboxId, (role, index): Place) {
        if role == Role::Owner
            && let Some(owner) = self.adaptive.seats.cores[index].owner
        {
            let pauses = self.may_pause(&self.adaptive.jobs[owner]);
            let role = if pauses { Role::Paused } else { Role::Standing };
            self.assign(owner, (role, index));
        }
        if role != Role::Paused
            && let Some(resident) = self.adaptive.seats.cores[index].resident
        {
            self.freeze(resident);
        }
        let job = &self.adaptive.jobs[sandbox];
        let is_backdrop = role == Role::Standing && job.is_slow_start(self.now);
        let borrowed = match role {
            Role::Owner | Role::Paused => None,
            Role::Guest => Some(job.share),
            Role::Standing if is_backdrop || self.may_pause(job) => Some(0.0),
            Role::Standing => Some(1.0),
        };
        let is_lodger = role == Role::Guest && !self.revisions[job.revision].pausable;
        let wants_seat = job.kind.is_some() && matches!(role, Role::Standing | Role::Paused);
        let waited = job.counted_wait();
        let account = wants_seat.then(|| self.account_for(job.revision, waited));

        let job = &mut self.adaptive.jobs[sandbox];
        (job.role, job.core, job.borrowed) = (role, index, borrowed);
        job.account = account.unwrap_or(job.account);
        (job.is_lodger, job.is_backdrop) = (is_lodger, is_backdrop);
        let core = &mut self.adaptive.seats.cores[index];
        core.lodgers += u32::from(is_lodger);
        core.backdrop += u32::from(is_backdrop);
        if role != Role::Paused {
            core.enter(job.account.tenant);
        }
        match borrowed {
            Some(share) => core.lend(share),
            None if role == Role::Owner => self.adaptive.seats.set_owner(index, Some(sandbox)),
            None => {}
        }
        if wants_seat {
            self.adaptive.unseated.insert((job.serial, sandbox));
        }
        self.revise(sandbox);
        if wants_seat {
            self.renew(Claimant::Job(sandbox));
            self.queue
                .backlog
                .touch(self.adaptive.jobs[sandbox].revision);
        }
    }

    /// Takes a job off its core, and out of the line for one.
    fn lift(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &mut self.adaptive.jobs[sandbox];
        let core = &mut self.adaptive.seats.cores[job.core];
        core.lodgers -= u32::from(std::mem::take(&mut job.is_lodger));
        core.backdrop -= u32::from(std::mem::take(&mut job.is_backdrop));
        if let Some(share) = job.loan.take() {
            job.share = share;
        }
        if job.role != Role::Paused {
            core.leave(job.account.tenant);
        }
        match job.borrowed.take() {
            Some(share) => core.take_back(share),
            None if job.role == Role::Owner => self.adaptive.seats.set_owner(job.core, None),
            None => {}
        }
        if job.role != Role::Owner {
            self.adaptive.timers.remove(&(job.due, sandbox));
            self.adaptive.unseated.remove(&(job.serial, sandbox));
            self.adaptive.turns.replace(job.claim.take(), None);
        }
    }
}
