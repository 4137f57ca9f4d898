//! Tells from a running call's CPU time whether it computes or waits.

use std::time::Duration;

use super::reviews::MOMENT;
use crate::adaptive::job::Role;
use crate::estimates::share::{LIGHT, Share};
use crate::scheduler::Scheduler;
use crate::{MILLISECOND, Nanos, SandboxId, Usage, nanos};

/// An owner gives up its seat midway only below this share, as one short reading can be far off.
const IDLE: Share = 0.125;
/// CPU time too little to tell anything from.
const NOISE: Nanos = 2 * MILLISECOND;

impl Scheduler {
    /// `usage` counts from when the sandbox turned busy.
    pub fn handle_cpu(&mut self, now: Duration, sandbox: SandboxId, usage: Usage) {
        self.advance(now);
        if (self.adaptive.jobs.get(sandbox)).is_some_and(|job| job.role != Role::Paused)
            && self.weigh(sandbox, nanos(usage.cpu), nanos(usage.delay))
        {
            self.settle();
        }
    }

    /// Corrects a job's share by a reading, and says whether that changed anything.
    fn weigh(&mut self, sandbox: SandboxId, cpu: Nanos, delay: Nanos) -> bool {
        self.accrue(sandbox);
        let is_shared = self.calls_in(sandbox) > 1;
        let job = &mut self.adaptive.jobs[sandbox];
        let Some(kind) = job.kind.filter(|_| job.unmeasured() >= MOMENT) else {
            return false;
        };
        let (reading, so_far) = (
            job.next_reading(cpu, delay),
            job.whole_reading(cpu, delay).most(),
        );
        let class = self.queue.backlog.profile(job.revision).class(kind);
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
        let (revision, role, core) = (job.revision, job.role, job.core);
        let host = &self.adaptive.seats.cores[core];
        let room = host.room() + job.borrowed.unwrap_or(0.0);
        let is_admitted = role == Role::Guest || host.admits(self.revisions[revision].pausable);
        // A waiting parent that could not leave the seat would keep its own child from it.
        let is_waiting = share < IDLE && self.has_children(sandbox);
        if (share < LIGHT && share <= room && is_admitted) || is_waiting {
            self.assign(sandbox, (Role::Guest, core));
        } else if role == Role::Guest && (share > old || was_lending) {
            self.assign(sandbox, (Role::Standing, core));
        } else {
            return false;
        }
        self.queue.backlog.touch(revision);
        true
    }
}
