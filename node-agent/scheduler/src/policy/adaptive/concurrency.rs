//! A sandbox with several calls is one job. It is ranked by its newest call, so that a long poll
//! does not hold back the short calls beside it, and has waited as long as any of them.

use super::job::{Role, Work};
use super::proposal::estimate;
use super::runner::{CO_SCHEDULED_REVIEW, Runner, account_for};
use crate::node::Node;
use crate::{CallKey, Nanos, SandboxId};

/// How long one of the job's calls has run unfrozen.
pub(super) fn time_on_core(runner: &mut Runner, call: CallKey, sandbox: SandboxId) -> Nanos {
    runner.accrue(sandbox);
    let node = &*runner.node;
    let mut members = node.concurrent.members(&node.pool, sandbox).iter();
    let before = members
        .find(|it| it.call == call)
        .map_or(0, |it| it.paused_before);
    let paused = runner.jobs[sandbox].paused.saturating_sub(before);
    (node.now - node.queue[call].since).saturating_sub(paused)
}

/// Follows a change in a concurrent sandbox's calls. It keeps its review, or a stream of calls
/// could put off its being measured, or paused, for ever.
pub(super) fn follow_newest(runner: &mut Runner, sandbox: SandboxId) {
    let members = runner.node.concurrent.members(&runner.node.pool, sandbox);
    let Some(newest) = members.last().map(|it| it.call) else {
        return;
    };
    let age = time_on_core(runner, newest, sandbox);
    let expected = estimate(runner.node, newest).time;
    let (node, job) = (&*runner.node, &mut runner.jobs[sandbox]);
    let waits = (node.concurrent.members(&node.pool, sandbox).iter()).map(|member| {
        let call = &node.queue[member.call];
        call.since - call.arrival.at + job.paused.saturating_sub(member.paused_before)
    });
    job.waited = waits.max().unwrap_or(0);
    job.account = account_for(node, job.revision, job.waited);
    job.is_abandoned = all_have_left(node, sandbox);
    if let Work::Calls { kind, .. } = &mut job.work {
        *kind = node.queue[newest].kind;
    }
    (job.age, job.expected) = (age, expected);
    job.overrun = age.saturating_sub(expected);
    (job.left, job.trend) = (expected.abs_diff(age), 0);
    match job.role {
        Role::Contending | Role::Paused => runner.requeue(sandbox),
        Role::CoScheduled if age == 0 && job.due > node.now + CO_SCHEDULED_REVIEW => {
            runner.revise(sandbox)
        }
        Role::CoScheduled | Role::Owner => {}
    }
}

/// Given that one of its calls is abandoned, or that it is concurrent.
pub(super) fn all_have_left(node: &Node, sandbox: SandboxId) -> bool {
    let mut members = node.concurrent.members(&node.pool, sandbox).iter();
    members.all(|it| node.queue[it.call].is_abandoned)
}
