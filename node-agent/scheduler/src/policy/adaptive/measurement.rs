//! Tells from a running call's CPU time whether it computes or waits.

use super::job::{Role, Work};
use super::placement::{admits, room};
use super::runner::{Runner, SLICE};
use crate::estimates::share::{LIGHT, Share};
use crate::{MILLISECOND, Nanos, SandboxId, Usage, nanos};

/// An owner gives up its core midway only below this share, as one short reading can be far off.
const IDLE: Share = 0.125;
/// CPU time too little to tell anything from.
const NOISE: Nanos = 2 * MILLISECOND;

/// Corrects an unfrozen job's share by a reading, and says whether that changed anything.
pub(super) fn apply(runner: &mut Runner, sandbox: SandboxId, usage: Usage) -> bool {
    runner.accrue(sandbox);
    let (node, job) = (&mut *runner.node, &mut runner.jobs[sandbox]);
    let Work::Calls { first, kind } = job.work else {
        return false;
    };
    if job.unmeasured() < SLICE {
        return false;
    }
    let (cpu, delay) = (nanos(usage.cpu), nanos(usage.delay));
    let reading = job.next_reading(cpu, delay);
    let so_far = job.whole_reading(cpu, delay).most();
    let members = node.concurrent.members(&node.pool, sandbox);
    let class = node.revisions[job.revision].profile.class(kind);
    let is_new = class.durations.len() == 0;
    let is_suspect = cpu > job.allowance.saturating_add(NOISE);
    let was_lending = job.loan.take().is_some();
    let share = match job.role {
        // What was expected of one call says nothing of these.
        _ if members.len() > 1 || was_lending => reading.most(),
        // A crowded core hides how much more it wants, so the guess runs ahead of the reading.
        Role::CoScheduled if is_suspect && reading.least() > job.share => 2.0 * reading.least(),
        Role::CoScheduled if is_new => job.share.min(so_far),
        Role::Owner | Role::Contending if reading.most() < IDLE => {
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
    let host = &node.cores[core];
    let fits = share <= room(host) + job.booked_share().unwrap_or(0.0)
        && (role == Role::CoScheduled || admits(host, node.revisions[revision].pausable));
    // A waiting parent that went on owning its core would keep its own child from it.
    let mut calls = members.iter().map(|it| it.call).chain([first]);
    let awaits_child =
        share < IDLE && calls.any(|it| node.queue.get(it).is_some_and(|it| it.children > 0));
    if (share < LIGHT && fits) || awaits_child {
        runner.assign(sandbox, (Role::CoScheduled, core));
    } else if role == Role::CoScheduled && (share > old || was_lending) {
        runner.assign(sandbox, (Role::Contending, core));
    } else {
        return false;
    }
    runner.node.queue.touch(revision);
    true
}
