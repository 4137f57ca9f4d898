//! Carries calls that have begun across a change of strategy, cores or `pausable`.

use std::time::Duration;

use super::admission::MOST_OF_A_TENANT;
use crate::adaptive::job::Role;
use crate::node::cores::Grant;
use crate::node::pool::State;
use crate::scheduler::Scheduler;
use crate::{Action, CallId, Placement, RevisionId, SandboxId};

impl Scheduler {
    pub fn set_pausable(&mut self, now: Duration, revision: RevisionId, pausable: bool) {
        self.advance(now);
        if let Some(record) = self.revisions.get_mut(revision)
            && std::mem::replace(&mut record.pausable, pausable) != pausable
        {
            self.resume_unpausable();
            self.settle();
        }
    }

    /// Takes over whatever holds a grant, and clears the cores that are gone.
    pub(in crate::scheduler) fn configure_adaptive(&mut self) {
        let count = self.config.cores.max(1);
        (self.adaptive.turns).count_unseated_up_to(MOST_OF_A_TENANT * count);
        let cores = &mut self.adaptive.seats.cores;
        cores.resize(count.max(cores.len()), Default::default());
        for sandbox in self.jobs() {
            let job = &self.adaptive.jobs[sandbox];
            match job.kind {
                _ if job.core < count => {}
                Some(_) => self.assign(sandbox, (Role::Standing, job.core % count)),
                None => _ = self.end_job(sandbox),
            }
        }
        self.adaptive.seats.cores.truncate(count);

        let running = self.queue.running();
        for (sandbox, grant) in self.pool.grants() {
            if grant.seat().is_none() {
                self.adopt(sandbox, grant, running.get(sandbox).copied());
            }
        }
        self.resume_unpausable();
        for revision in self.revisions.keys() {
            self.queue.backlog.touch(revision);
        }
    }

    /// Owners keep their cores, and all other calls go on as if left over from `Shared`.
    pub(in crate::scheduler) fn leave_adaptive(&mut self) {
        for (sandbox, _) in self.pool.grants() {
            let owned = (self.end_job(sandbox)).filter(|job| job.role == Role::Owner);
            let grant = self.cores.hold(owned.map(|job| job.core));
            let state = self.pool[sandbox].state;
            self.pool.shift(self.now, sandbox, state, Some(grant));
            if state == State::Busy && grant == Grant::Shared {
                let placement = Placement::Shared;
                self.actions
                    .push_back(Action::Resume { sandbox, placement });
            }
        }
        for revision in self.revisions.values_mut() {
            for claim in [revision.claim.take(), revision.overdue_claim.take()] {
                self.adaptive.turns.replace(claim, None);
            }
        }
        self.adaptive.hungry = None;
    }

    fn adopt(&mut self, sandbox: SandboxId, grant: Grant, call: Option<CallId>) {
        let revision = self.pool[sandbox].revision;
        let was = self.cores.placement(Some(grant));
        self.cores.release(grant, None);
        let place = match was {
            Placement::Core(core) if self.adaptive.seats.cores[core].owner.is_none() => {
                (Role::Owner, core)
            }
            Placement::Core(core) => (Role::Standing, core),
            Placement::Shared => self.any_place(revision, None, 1.0),
        };
        let Some(call) = call else {
            return self.begin_start(sandbox, self.account_for(revision, 0), place);
        };
        let estimate = self.estimate(call);
        (self.pool).shift(self.now, sandbox, State::Busy, Some(Grant::Seat(place.1)));
        self.add_call(call, sandbox, estimate);
        self.occupy(sandbox, place);
        if was == Placement::Shared {
            let placement = Placement::Core(place.1);
            self.actions
                .push_back(Action::Resume { sandbox, placement });
        }
    }

    fn resume_unpausable(&mut self) {
        for sandbox in self.jobs() {
            self.accrue(sandbox);
            let job = &self.adaptive.jobs[sandbox];
            if job.role == Role::Paused && !self.may_pause(job) {
                self.review_job(sandbox);
            }
        }
    }

    fn jobs(&self) -> Vec<SandboxId> {
        self.adaptive.jobs.keys().collect()
    }
}
