//! Puts jobs on cores and takes them off, and reviews them as they run: what is left of each,
//! whether to measure it, and whether a paused one is due its time slice.

use super::admission::Admission;
use super::backlog::Backlog;
use super::fair_queue::{Candidate, FairQueue};
use super::job::{Dependents, Job, Position, Role, SHORTEST_SLICE, Work};
use super::jobs::Jobs;
use super::placement::{Placer, contenders};
use super::proposal::Proposal;
use crate::estimates::profile::Estimate;
use crate::estimates::share::part;
use crate::node::Node;
use crate::node::cores::{Booking, Grant};
use crate::node::tenants::Account;
use crate::{Action, CallKey, MILLISECOND, Nanos, Placement, RevisionId, SECOND, SandboxId, nanos};

/// Some ticks of the kernel's scheduler: enough for a heartbeat, or to tell waiting from working.
pub(super) const SLICE: Nanos = 20 * MILLISECOND;
/// With many calls paused, their slices shrink to take about this much of each core a second.
const SLICES: Nanos = 50 * MILLISECOND;
/// It leaves room for a late timer within the second that is promised.
const LONGEST_PAUSE: Nanos = 900 * MILLISECOND;
/// Co-scheduled jobs may be hundreds, so they are measured less often.
pub(super) const CO_SCHEDULED_REVIEW: Nanos = 100 * MILLISECOND;
/// One may use twice the CPU time expected of it before its readings count, but no more than this.
const MOST_ALLOWANCE: Nanos = 250 * MILLISECOND;
/// A start that takes this much longer than expected is taken to hang, and stops counting.
const HUNG: Nanos = 5 * SECOND;

pub(super) struct Runner<'a> {
    pub(super) node: &'a mut Node,
    pub(super) jobs: &'a mut Jobs,
    pub(super) order: &'a mut FairQueue,
    pub(super) backlog: &'a Backlog,
}

/// A second, until a call is so old that a second says nothing new.
fn longest_review(age: Nanos) -> Nanos {
    SECOND.max(age / 1024)
}

pub(super) fn account_for(node: &Node, revision: RevisionId, waited: Nanos) -> Account {
    Account {
        tenant: node.revisions[revision].tenant,
        is_overdue: waited > node.config.overdue_after(),
    }
}

impl Runner<'_> {
    /// Makes a job of a call that begins.
    pub(super) fn begin_call(
        &mut self,
        call: CallKey,
        sandbox: SandboxId,
        estimate: Estimate,
        at: Position,
    ) {
        self.add_call(call, sandbox, estimate);
        if Admission::new(self.node, self.jobs, self.order).takes_reserve(&self.jobs[sandbox]) {
            self.jobs.add_to_reserve(sandbox);
        }
        self.occupy(sandbox, at);
    }

    /// Makes a job of a call that began under another policy.
    pub(super) fn adopt_call(
        &mut self,
        call: CallKey,
        sandbox: SandboxId,
        estimate: Estimate,
        at: Position,
    ) {
        self.pin(sandbox, at.1);
        self.add_call(call, sandbox, estimate);
        self.occupy(sandbox, at);
    }

    pub(super) fn begin_start(&mut self, sandbox: SandboxId, account: Account, at: Position) {
        let revision = self.node.pool[sandbox].revision;
        self.pin(sandbox, at.1);
        let job = Job {
            revision,
            account,
            work: Work::Start,
            since: self.node.now,
            expected: self.node.cold_start(revision),
            share: 1.0,
            ..Job::default()
        };
        self.jobs.insert(sandbox, job);
        self.occupy(sandbox, at);
    }

    /// Gives a job another role or core.
    pub(super) fn assign(&mut self, sandbox: SandboxId, (role, core): Position) {
        self.lift(sandbox);
        let job = &self.jobs[sandbox];
        let (was_paused, moves) = (job.role == Role::Paused, job.core != core);
        if moves {
            self.pin(sandbox, core);
        }
        self.occupy(sandbox, (role, core));
        if role == Role::Paused && !was_paused {
            self.node.emit(Action::Pause { sandbox });
        } else if role != Role::Paused && (was_paused || moves) {
            let placement = Placement::Core(core);
            self.node.emit(Action::Resume { sandbox, placement });
        }
    }

    /// Ends the sandbox's job, if it has one.
    pub(super) fn end(&mut self, sandbox: SandboxId) -> Option<Job> {
        self.jobs.get(sandbox)?;
        self.lift(sandbox);
        self.jobs.remove(sandbox)
    }

    /// Frees a parent's core for its child. The parent goes on co-scheduled, until its child ends
    /// or it is measured. So it gains nothing by computing meanwhile: it shares the core with its
    /// own child, or pays for it.
    pub(super) fn lend_core(&mut self, parent: SandboxId) -> Position {
        let job = &mut self.jobs[parent];
        let (core, share) = (job.core, std::mem::take(&mut job.share));
        self.assign(parent, (Role::CoScheduled, core));
        self.jobs[parent].loan = Some(share);
        self.revise(parent);
        (Role::Owner, core)
    }

    pub(super) fn end_loan(&mut self, parent: SandboxId) {
        if let Some(core) = self.jobs.get(parent).map(|job| job.core) {
            let role = match self.node.cores[core].owner() {
                None => Role::Owner,
                Some(_) => Role::Contending,
            };
            self.assign(parent, (role, core));
        }
    }

    pub(super) fn review_due(&mut self) {
        while let Some((due, sandbox)) = self.jobs.next_review(self.node)
            && due <= self.node.now
        {
            self.review(sandbox);
        }
    }

    pub(super) fn resume_unpausable(&mut self) {
        for sandbox in self.jobs.ids() {
            self.accrue(sandbox);
            let job = &self.jobs[sandbox];
            if job.role == Role::Paused && !job.may_pause(self.node) {
                self.review(sandbox);
            }
        }
    }

    /// Brings a job's times up to date, and charges its tenant.
    pub(super) fn accrue(&mut self, sandbox: SandboxId) {
        let job = &mut self.jobs[sandbox];
        if job.since == self.node.now {
            return;
        }
        // Any longer, and nobody else wanted the core.
        let elapsed = job.advance(self.node.now).min(longest_review(job.age));
        let job = &self.jobs[sandbox];
        let held = match job.role {
            Role::Owner => elapsed,
            Role::CoScheduled if job.loan.is_some() && !self.is_paid_for(job) => elapsed / 2,
            Role::CoScheduled => part(elapsed, job.share),
            Role::Contending => elapsed / 2,
            Role::Paused => return,
        };
        self.node.tenants.charge(job.account, held);
        self.note_contenders(sandbox);
    }

    /// Works out anew what is left of a job, and when to look at it next.
    pub(super) fn revise(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &self.jobs[sandbox];
        let has_slice = job.role == Role::Contending && job.may_pause(self.node);
        let dependents = job.kind().and_then(|_| self.dependents(job.revision));
        let preempted = self.jobs.count_preempted() as Nanos;
        let (config, job) = (&self.node.config, &mut self.jobs[sandbox]);
        job.dependents = dependents;
        let profile = &mut self.node.revisions[job.revision].profile;
        let overrun = job.age.saturating_sub(job.expected);
        let more = overrun - std::mem::replace(&mut job.overrun, overrun);
        let durations = job.kind().map(|kind| profile.add_overrun(kind, more));
        let known = durations.filter(|it| it.len() > 0);
        let left = |age| (known.and_then(|it| it.left(age))).unwrap_or(job.guess_left(age));

        let (now, longest) = (left(job.age), longest_review(job.age));
        let wait = match job.role {
            Role::Paused => {
                let allowed = nanos(config.max_wait).saturating_sub(job.waited);
                allowed.min(LONGEST_PAUSE.saturating_sub(job.silent))
            }
            Role::Contending if has_slice => {
                (SLICES * config.cores as Nanos / preempted).clamp(SHORTEST_SLICE, SLICE)
            }
            Role::CoScheduled if job.loan.is_some() => CO_SCHEDULED_REVIEW,
            Role::CoScheduled | Role::Contending => {
                (job.age / 4).clamp(CO_SCHEDULED_REVIEW, longest)
            }
            Role::Owner if known.is_none() => job.age.clamp(SLICE, longest),
            Role::Owner => now.clamp(SLICE, longest),
        };
        let then = match job.role {
            Role::Owner | Role::CoScheduled => left(job.age.saturating_add(wait)),
            Role::Contending | Role::Paused => now,
        };
        let (was_due, is_paused) = (job.due, job.role == Role::Paused);
        job.foresee(now, wait, then);
        self.jobs.reschedule(sandbox, was_due);
        if !is_paused {
            self.note_contenders(sandbox);
        }
    }

    /// Gives a job that wants a core a new entry in the fair queue.
    pub(super) fn requeue(&mut self, sandbox: SandboxId) {
        let entry = Proposal::to_resume(self.node, self.jobs, sandbox).entry;
        self.order
            .set(&self.node.tenants, entry.candidate, Some(entry));
    }

    fn add_call(&mut self, id: CallKey, sandbox: SandboxId, estimate: Estimate) {
        let (now, call) = (self.node.now, &self.node.queue[id]);
        let (revision, waited) = (call.revision, call.since - call.arrival.at);
        let job = Job {
            revision,
            account: account_for(self.node, revision, waited.saturating_sub(call.waived)),
            work: Work::Calls {
                first: id,
                kind: call.kind,
            },
            serial: call.serial,
            since: now,
            waited,
            waived: call.waived,
            ran: now - call.since,
            age: now - call.since,
            expected: estimate.time,
            share: estimate.share,
            allowance: part(estimate.time, 2.0 * estimate.share).min(MOST_ALLOWANCE),
            ..Job::default()
        };
        self.jobs.insert(sandbox, job);
        self.node.revisions[revision].profile.note_run();
    }

    fn pin(&mut self, sandbox: SandboxId, core: usize) {
        (self.node.pool).regrant(self.node.now, sandbox, Some(Grant::Preemptible(core)));
    }

    /// Puts a job that is on no core on one, whose owner makes way if need be.
    fn occupy(&mut self, sandbox: SandboxId, (role, core): Position) {
        if role == Role::Owner
            && let Some(owner) = self.node.cores[core].owner()
        {
            let pauses = self.jobs[owner].may_pause(self.node);
            let role = if pauses {
                Role::Paused
            } else {
                Role::Contending
            };
            self.assign(owner, (role, core));
        }
        if role != Role::Paused
            && let Some(idle) = self.node.cores[core].thawed()
        {
            self.node.freeze(idle);
        }
        let (node, job) = (&mut *self.node, &mut self.jobs[sandbox]);
        let revision = job.revision;
        (job.role, job.core) = (role, core);
        job.booking = match role {
            Role::Owner => Some(Booking::Owner(sandbox)),
            Role::CoScheduled if node.revisions[revision].pausable => {
                Some(Booking::CoRunner(job.share))
            }
            Role::CoScheduled => Some(Booking::Unpausable(job.share)),
            Role::Contending if job.is_slow_start(node.now) => Some(Booking::SlowStart),
            // It is there only for a time slice.
            Role::Contending if job.may_pause(node) => Some(Booking::CoRunner(0.0)),
            Role::Contending => Some(Booking::CoRunner(1.0)),
            Role::Paused => None,
        };
        if let Some(booking) = job.booking {
            node.cores.book(core, job.account.tenant, booking);
        }
        let wants_core = !job.is_start() && matches!(role, Role::Contending | Role::Paused);
        if wants_core {
            job.account = account_for(node, revision, job.counted_wait());
            self.jobs.note_preempted(sandbox);
        }
        self.revise(sandbox);
        if wants_core {
            self.requeue(sandbox);
            self.node.queue.touch(revision);
        }
    }

    /// Takes a job off its core, and out of the fair queue.
    fn lift(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &mut self.jobs[sandbox];
        if let Some(share) = job.loan.take() {
            job.share = share;
        }
        if let Some(booking) = job.booking.take() {
            self.node
                .cores
                .unbook(job.core, job.account.tenant, booking);
        }
        if job.role != Role::Owner {
            self.jobs.withdraw(sandbox);
            self.order
                .set(&self.node.tenants, Candidate::Job(sandbox), None);
        }
    }

    fn review(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &self.jobs[sandbox];
        let (revision, core) = (job.revision, job.core);
        match job.role {
            _ if job.is_start() && job.ran > job.expected.saturating_add(HUNG) => {
                self.end(sandbox);
            }
            Role::Paused => {
                let placer = Placer::new(self.node, self.jobs, revision, Some(sandbox));
                self.assign(sandbox, (Role::Contending, placer.core_for_slice(core)));
            }
            Role::Contending if job.may_pause(self.node) => {
                self.assign(sandbox, (Role::Paused, core))
            }
            role => {
                if !job.is_start() && job.unmeasured() >= SLICE {
                    self.node.emit(Action::Measure { sandbox });
                }
                match role {
                    Role::Contending => self.assign(sandbox, (role, core)),
                    _ => self.revise(sandbox),
                }
            }
        }
        self.node.queue.touch(revision);
        self.node.queue.occupancy.touch(revision);
    }

    fn note_contenders(&mut self, sandbox: SandboxId) {
        let job = &mut self.jobs[sandbox];
        let contenders = contenders(&self.node.cores[job.core], job.booked_share());
        job.meter.note_contenders(contenders);
    }

    /// Whether the tenant of a job that has lent its core is charged for that already.
    fn is_paid_for(&self, lender: &Job) -> bool {
        let owner = self.node.cores[lender.core]
            .owner()
            .map(|it| &self.jobs[it]);
        owner.is_some_and(|it| it.account.tenant == lender.account.tenant && it.paused == 0)
    }

    /// The revision's shortest queued calls, if only the end of a call can give them a sandbox.
    fn dependents(&self, revision: RevisionId) -> Option<Dependents> {
        let own = self.node.pool.of(revision);
        if own.warmest().is_some() || own.starting() > 0 {
            return None;
        }
        let classes = (self.backlog).classes(revision, &self.node.revisions[revision].profile);
        let (calls, Estimate { time, .. }) = classes.min_by_key(|(_, estimate)| estimate.time)?;
        Some(Dependents {
            count: calls.len() as Nanos,
            time,
        })
    }
}
