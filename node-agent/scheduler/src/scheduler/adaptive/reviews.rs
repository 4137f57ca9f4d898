//! Looks at jobs as they run: what is left of them, whether to measure them, and whether a paused
//! one is due its moment.

use crate::adaptive::job::{Role, SHORTEST_MOMENT};
use crate::estimates::share::part;
use crate::scheduler::Scheduler;
use crate::{Action, MILLISECOND, Nanos, SECOND, SandboxId, nanos};

/// Some ticks of the kernel's scheduler: enough for a heartbeat, or to tell waiting from working.
pub(super) const MOMENT: Nanos = 20 * MILLISECOND;
/// With many calls paused, their moments shrink to take about this much of each core a second.
const MOMENTS: Nanos = 50 * MILLISECOND;
/// It leaves room for a late timer within the second that is promised.
const LONGEST_PAUSE: Nanos = 900 * MILLISECOND;
/// Guests may be hundreds, so they are measured less often.
pub(super) const GUEST_REVIEW: Nanos = 100 * MILLISECOND;
/// A start that takes this much longer than expected is taken to hang, and no longer counts.
const HUNG: Nanos = 5 * SECOND;

/// A second, until a call is so old that a second says nothing new.
fn longest_review(age: Nanos) -> Nanos {
    SECOND.max(age / 1024)
}

impl Scheduler {
    pub(in crate::scheduler) fn next_adaptive_wake(&self) -> Nanos {
        let overdue = self.next_overdue();
        let review = self.next_review().map_or(Nanos::MAX, |(due, _)| due);
        review.min(overdue.map_or(Nanos::MAX, |(due, _)| due))
    }

    pub(in crate::scheduler) fn review_jobs(&mut self) {
        while let Some((due, sandbox)) = self.next_review()
            && due <= self.now
        {
            self.review_job(sandbox);
        }
    }

    /// Owners matter only while another call wants a seat, so a quiet node sets no timer for them.
    fn next_review(&self) -> Option<(Nanos, SandboxId)> {
        let timer = self.adaptive.timers.first().copied();
        if self.queue.queued_calls() == 0 && self.adaptive.unseated.is_empty() {
            return timer;
        }
        let mut next = timer;
        for core in &self.adaptive.seats.cores {
            if let Some(owner) = core.owner
                && next.is_none_or(|(due, _)| core.due < due)
            {
                next = Some((core.due, owner));
            }
        }
        next
    }

    pub(super) fn review_job(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &self.adaptive.jobs[sandbox];
        let (revision, core) = (job.revision, job.core);
        match job.role {
            _ if job.kind.is_none() && job.ran > job.expected.saturating_add(HUNG) => {
                self.end_job(sandbox);
            }
            Role::Paused => self.assign(sandbox, (Role::Standing, self.core_for_moment(sandbox))),
            Role::Standing if self.may_pause(job) => self.assign(sandbox, (Role::Paused, core)),
            role => {
                if job.kind.is_some() && job.unmeasured() >= MOMENT {
                    self.actions.push_back(Action::Measure { sandbox });
                }
                match role {
                    Role::Standing => self.assign(sandbox, (role, core)),
                    _ => self.revise(sandbox),
                }
            }
        }
        self.queue.backlog.touch(revision);
        self.queue.occupancy.touch(revision);
    }

    /// Brings a job's times up to date, and charges its tenant.
    pub(super) fn accrue(&mut self, sandbox: SandboxId) {
        let job = &mut self.adaptive.jobs[sandbox];
        if job.since == self.now {
            return;
        }
        // Any longer, and nobody else wanted the core.
        let elapsed = job.advance(self.now).min(longest_review(job.age));
        let job = &self.adaptive.jobs[sandbox];
        let held = match job.role {
            Role::Owner => elapsed,
            Role::Guest if job.loan.is_some() && !self.is_paid_for(job) => elapsed / 2,
            Role::Guest => part(elapsed, job.share),
            Role::Standing => elapsed / 2,
            Role::Paused => return,
        };
        let job = &mut self.adaptive.jobs[sandbox];
        let core = &self.adaptive.seats.cores[job.core];
        job.meter.note_contenders(core.contenders(job.borrowed));
        self.adaptive.turns.charge(job.account, held);
    }

    /// Works out anew what is left of a job, and when to look at it next.
    pub(super) fn revise(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &self.adaptive.jobs[sandbox];
        let is_brief = job.role == Role::Standing && self.may_pause(job);
        let revision = job.kind.map(|_| job.revision);
        let followers = revision.and_then(|it| self.followers(it));
        let job = &mut self.adaptive.jobs[sandbox];
        job.followers = followers;
        let profile = self.queue.backlog.profile(job.revision);
        let overrun = job.age.saturating_sub(job.expected);
        let more = overrun - std::mem::replace(&mut job.overrun, overrun);
        let durations = job.kind.map(|kind| profile.add_overrun(kind, more));
        let known = durations.filter(|it| it.len() > 0);
        let left = |age| {
            known
                .and_then(|it| it.left(age))
                .unwrap_or(job.guess_left(age))
        };

        let (now, longest) = (left(job.age), longest_review(job.age));
        let wait = match job.role {
            Role::Paused => {
                let allowed = nanos(self.config.max_wait).saturating_sub(job.waited);
                allowed.min(LONGEST_PAUSE.saturating_sub(job.silent))
            }
            Role::Standing if is_brief => {
                let each =
                    MOMENTS * self.config.cores as Nanos / self.adaptive.unseated.len() as Nanos;
                each.clamp(SHORTEST_MOMENT, MOMENT)
            }
            Role::Guest if job.loan.is_some() => GUEST_REVIEW,
            Role::Guest | Role::Standing => (job.age / 4).clamp(GUEST_REVIEW, longest),
            Role::Owner if known.is_none() => job.age.clamp(MOMENT, longest),
            Role::Owner => now.clamp(MOMENT, longest),
        };
        let then = match job.role {
            Role::Owner | Role::Guest => left(job.age.saturating_add(wait)),
            Role::Standing | Role::Paused => now,
        };
        let was_due = job.due;
        job.foresee(now, wait, then);
        if job.role == Role::Owner {
            self.adaptive.seats.cores[job.core].due = job.due;
        } else {
            self.adaptive.timers.remove(&(was_due, sandbox));
            self.adaptive.timers.insert((job.due, sandbox));
        }
        if job.role != Role::Paused {
            let core = &self.adaptive.seats.cores[job.core];
            job.meter.note_contenders(core.contenders(job.borrowed));
        }
    }
}
