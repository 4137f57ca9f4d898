//! Looks at jobs as they run: what is left of them, whether they use the CPU, and whether a paused
//! one is due its moment.

use std::time::Duration;

use crate::adaptive::job::{Role, SHORTEST_MOMENT};
use crate::adaptive::share::{LIGHT, Share, part};
use crate::scheduler::Scheduler;
use crate::{Action, MILLISECOND, Nanos, SECOND, SandboxId, nanos};

/// Some ticks of the kernel's scheduler: enough for a heartbeat, or to tell waiting from working.
const MOMENT: Nanos = 20 * MILLISECOND;
/// With many calls paused, their moments shrink to take about this much of each core a second.
const MOMENTS: Nanos = 50 * MILLISECOND;
/// It leaves room for a late timer within the second that is promised.
const LONGEST_PAUSE: Nanos = 900 * MILLISECOND;
/// Guests may be hundreds, so they are measured less often.
pub(super) const GUEST_REVIEW: Nanos = 100 * MILLISECOND;
/// An owner gives up its seat midway only below this share, as one short reading can be far off.
const IDLE: Share = 0.125;
/// CPU time too little to tell anything from.
const NOISE: Nanos = 2 * MILLISECOND;
/// A start that takes this much longer than expected is taken to hang, and no longer counts.
const HUNG: Nanos = 5 * SECOND;

/// A second, until a call is so old that a second says nothing new.
fn longest_review(age: Nanos) -> Nanos {
    SECOND.max(age / 1024)
}

impl Scheduler {
    /// `cpu` is what the sandbox has used since it turned busy.
    pub fn handle_cpu(&mut self, now: Duration, sandbox: SandboxId, cpu: Duration) {
        self.advance(now);
        if (self.adaptive.jobs.get(sandbox)).is_some_and(|job| job.role != Role::Paused)
            && self.weigh(sandbox, nanos(cpu))
        {
            self.settle();
        }
    }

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
        let (function, core) = (job.function, job.core);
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
        self.queue.backlog.touch(function);
        self.queue.holdings.touch(function);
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
        job.meter.note_rivals(core.rivals(job.borrowed));
        self.adaptive.turns.charge(job.account, held);
    }

    /// Works out anew what is left of a job, and when to look at it next.
    pub(super) fn revise(&mut self, sandbox: SandboxId) {
        self.accrue(sandbox);
        let job = &self.adaptive.jobs[sandbox];
        let is_brief = job.role == Role::Standing && self.may_pause(job);
        let function = job.kind.map(|_| job.function);
        let followers = function.and_then(|it| self.followers(it));
        let job = &mut self.adaptive.jobs[sandbox];
        job.followers = followers;
        let profile = self.queue.backlog.profile(job.function);
        let overrun = job.age.saturating_sub(job.expected);
        let more = overrun - std::mem::replace(&mut job.overrun, overrun);
        let durations = job.kind.map(|kind| profile.add_overrun(kind, more));
        let known = durations.filter(|it| it.len() > 0);
        // With nothing to go by, a call is likely to last as long again.
        let guess = |age| job.expected.saturating_sub(age).max(age);
        let left = |age| known.and_then(|it| it.left(age)).unwrap_or(guess(age));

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
            Role::Owner => now.max(job.age).clamp(MOMENT, longest),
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
            job.meter.note_rivals(core.rivals(job.borrowed));
        }
    }

    /// Corrects a job's share by a reading, and says whether that changed anything.
    fn weigh(&mut self, sandbox: SandboxId, cpu: Nanos) -> bool {
        self.accrue(sandbox);
        let is_shared = self.calls_in(sandbox) > 1;
        let job = &mut self.adaptive.jobs[sandbox];
        let Some(kind) = job.kind.filter(|_| job.unmeasured() >= MOMENT) else {
            return false;
        };
        let (reading, so_far) = (job.next_reading(cpu), job.whole_reading(cpu).most());
        let class = self.queue.backlog.profile(job.function).class(kind);
        let is_new = class.durations.len() == 0;
        let is_suspect = cpu > job.allowance.saturating_add(NOISE);
        let was_lending = job.loan.take().is_some();
        let share = match job.role {
            // What was expected of one call says nothing of these.
            _ if is_shared || was_lending => reading.most(),
            // A crowded core hides how much more it wants, so the guess runs ahead of the reading.
            Role::Guest if is_suspect && reading.least() > job.share => 2.0 * reading.least(),
            Role::Guest if is_new => job.share.min(so_far),
            Role::Owner | Role::Standing if reading.most() < IDLE => {
                job.allowance = cpu;
                reading.most()
            }
            _ => job.share,
        };
        if is_new && (share.max(so_far) < LIGHT || class.share.is_some()) {
            class.share = Some(share.max(so_far).min(1.0));
        }
        let old = std::mem::replace(&mut job.share, share.min(1.0));
        let (function, role, core) = (job.function, job.role, job.core);
        let host = &self.adaptive.seats.cores[core];
        let room = host.room() + job.borrowed.unwrap_or(0.0);
        let is_admitted = role == Role::Guest || host.admits(self.functions[function].pausable);
        // A waiting parent that could not leave the seat would keep its own child from it.
        let is_waiting = share < IDLE && self.has_children(sandbox);
        if (share < LIGHT && share <= room && is_admitted) || is_waiting {
            self.assign(sandbox, (Role::Guest, core));
        } else if role == Role::Guest && (share > old || was_lending) {
            self.assign(sandbox, (Role::Standing, core));
        } else {
            return false;
        }
        self.queue.backlog.touch(function);
        true
    }
}
