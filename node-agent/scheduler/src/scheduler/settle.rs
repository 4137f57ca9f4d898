//! The order in which decisions are taken, whatever the policy.

use super::warm_ups;
use crate::node::Node;
use crate::node::pool::State;
use crate::policy::{Dispatched, Policy};
use crate::{RevisionId, SandboxId};

/// Takes every decision that has become possible. Prewarms have the first right to memory, then
/// calls, and then `min_warm`.
pub(super) fn settle(node: &mut Node, policy: &mut dyn Policy) {
    loop {
        warm_ups::plan_prewarms(node, policy);
        node.evict_excess(policy);
        node.launch_planned(policy);
        unblock(node, policy);
        if policy.dispatch(node) == Dispatched::All {
            warm_ups::plan_min_warm(node, policy);
        }
        node.launch_planned(policy);
        if !node.deadlocks().has_stuck_plan() {
            return;
        }
        node.drop_overdrawn_plans(policy);
    }
}

/// The sandbox for a new call that competes with none and need not wait, which saves queueing it.
pub(super) fn shortcut(
    node: &Node,
    policy: &dyn Policy,
    revision: RevisionId,
) -> Option<SandboxId> {
    if node.queue.queued_calls() > 0 || node.concurrent.has(revision) {
        return None;
    }
    node.pool.of(revision).warmest().filter(|_| {
        !policy.is_blocked(node, revision)
            && policy.core_obstacle(node, revision).is_none()
            && !node.budget().exceeds_share(revision)
    })
}

/// Makes a starting or busy sandbox idle, unless a call that waits for one takes it at once.
pub(super) fn free_sandbox(
    node: &mut Node,
    policy: &mut dyn Policy,
    sandbox: SandboxId,
    is_paused: bool,
) {
    let (revision, is_new) = (
        node.pool[sandbox].revision,
        node.pool[sandbox].state == State::Starting,
    );
    if node.pool.is_over_max(revision) {
        node.stop(policy, sandbox);
        return node.requeue_stranded(policy, revision);
    }
    let may_stay_thawed = match node.pool[sandbox].grant {
        Some(grant) => policy.release(node, sandbox, grant, is_paused),
        None => !node.config.strategy.pins(),
    };
    node.set_idle(policy, sandbox);
    if !policy.offer(node, sandbox, is_new) {
        node.unpark(policy, revision);
    }
    node.requeue_stranded(policy, revision);
    if !may_stay_thawed && node.pool[sandbox].state == State::Thawed {
        node.freeze(sandbox);
    }
}

/// Gives the calls that have stepped aside another try, if anything has made room for them.
fn unblock(node: &mut Node, policy: &mut dyn Policy) {
    (node.callers).forget_absent(|it| node.pool.of(it).busy() + node.queue.waiting(it) > 0);
    node.recall_memory_waiters(policy);
    if node.blocked.is_empty() {
        return;
    }
    let mut blocked = std::mem::take(&mut node.blocked);
    blocked.retain(|&revision| {
        let is_active = node.revisions.is_active(revision);
        let stays = is_active && policy.is_blocked(node, revision);
        if is_active && !stays {
            policy.on_unblocked(revision);
            node.queue.touch(revision);
        }
        stays
    });
    node.blocked = blocked;
}
