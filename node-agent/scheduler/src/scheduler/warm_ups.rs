//! Plans the sandboxes that prewarms, verifications and `min_warm` ask for, as memory allows.

use crate::RevisionId;
use crate::node::tenants::Scope;
use crate::node::warming::Attempt;
use crate::node::{Listener, Node};

pub(super) fn begin_prewarm(
    node: &mut Node,
    policy: &mut dyn Listener,
    revision: RevisionId,
    sandboxes: usize,
) {
    let room = node.config.most_memory() / node.pool.of(revision).spec.memory.max(1);
    let target = sandboxes.min(room.try_into().unwrap_or(usize::MAX));
    node.warming.begin_prewarm(revision, target);
    node.review(policy, revision);
}

/// A prewarm may commit more than the pool, so that it gets memory even under constant load.
/// Nor does it wait for a pool that has shrunk, as parents' children may need what it reserves.
pub(super) fn plan_prewarms(node: &mut Node, policy: &mut dyn Listener) {
    begin_few_verifications(node, policy);
    while node.warming.may_start(node.config.cores)
        && (node.pool.memory().committed <= node.config.memory_pool.into()
            || node.pool.planned().next().is_none())
        && let Some(revision) = next_prewarm(node, policy)
    {
        if !node.revisions.is_active(revision) {
            continue;
        }
        let own = node.pool.of(revision);
        let has_its_share = own.live > 0 && node.budget().needs_reserve(revision);
        let is_full = has_its_share || node.pool.is_at_max(revision);
        if node.budget().is_too_large(revision) || (is_full && own.starting() == 0) {
            node.warming.end_prewarm(node.now, &node.pool, revision);
        }
        if !has_its_share
            && node.warming.prewarm_wants_start(&node.pool, revision)
            && is_fit_to_warm(node, revision)
        {
            node.warming.count_prewarm_start(&node.pool, revision);
            warm_up(node, policy, revision);
        }
    }
}

/// `min_warm` takes only memory that is free or held by spare sandboxes.
pub(super) fn plan_min_warm(node: &mut Node, policy: &mut dyn Listener) {
    while let Some(revision) = node.warming.first_below_min()
        && node.warming.may_start(node.config.cores)
    {
        let spare = node.pool.spare_memory(Scope::Node);
        if !node.budget().fits_pool(revision, spare) {
            break;
        }
        node.warming.pop_below_min();
        let own = node.pool.of(revision);
        let tenant = own.tenant;
        let is_due =
            own.live < own.spec.min_warm && node.failures.allows_warm_up(node.now, revision);
        if is_due && !tenant_can_spare(node, revision) {
            node.warming.set_aside(&node.pool, revision);
            continue;
        }
        node.warming.recall(tenant);
        if is_due && is_fit_to_warm(node, revision) {
            warm_up(node, policy, revision);
        }
    }
}

pub(super) fn is_warming(node: &Node, revision: RevisionId) -> bool {
    if !node.revisions.is_active(revision) || node.budget().is_too_large(revision) {
        return false;
    }
    let own = node.pool.of(revision);
    let protected = node.pool.memory().protected + own.memory_of(1);
    let has_room = protected <= node.config.memory_pool.into() && may_protect(node, revision);
    let can_grow = own.starting() > 0 || has_room;
    node.warming.is_requested(revision)
        || (!node.failures.has_failed(revision) && own.ready() < own.spec.min_warm && can_grow)
}

fn begin_few_verifications(node: &mut Node, policy: &mut dyn Listener) {
    node.warming.verifications.clear_timeout();
    for attempt in Attempt::IN_ORDER {
        for tenant in node.warming.verifications.tenants_with_few(attempt) {
            while let Some((revision, sandboxes)) =
                node.warming.verifications.begin_one_of_few(attempt, tenant)
            {
                begin_prewarm(node, policy, revision, sandboxes);
            }
        }
    }
}

/// Verifications in bulk come last.
fn next_prewarm(node: &mut Node, policy: &mut dyn Listener) -> Option<RevisionId> {
    while !node.warming.has_due_prewarm() {
        let (now, has_calls) = (node.now, node.pool.memory().grants > 0);
        let verifications = &mut node.warming.verifications;
        let (revision, sandboxes) =
            verifications.begin_in_bulk(now, node.config.cores, has_calls)?;
        begin_prewarm(node, policy, revision, sandboxes);
        node.warming.verifications.take_slot(now, revision);
    }
    node.warming.pop_due_prewarm()
}

/// Whether the tenant's limit leaves room for one more sandbox under `min_warm`.
fn may_protect(node: &Node, revision: RevisionId) -> bool {
    let own = node.pool.of(revision);
    node.pool.tenant_memory(own.tenant).protected + own.memory_of(1)
        <= node.config.tenant_memory.into()
}

fn tenant_can_spare(node: &mut Node, revision: RevisionId) -> bool {
    node.budget().fits_tenant(revision, 0)
        || may_protect(node, revision) && {
            let spare = node
                .pool
                .spare_memory(Scope::Tenant(node.revisions[revision].tenant));
            node.budget().fits_tenant(revision, spare)
        }
}

fn is_fit_to_warm(node: &mut Node, revision: RevisionId) -> bool {
    let own = node.pool.of(revision);
    // A revision that has yet to show that it can start gets one try at a time.
    if own.ready() == 0 && own.starting() > 0 {
        return false;
    }
    if node.pool.is_at_max(revision) {
        node.warming.wait_at_max(revision);
        return false;
    }
    node.prepare(revision)
}

fn warm_up(node: &mut Node, policy: &mut dyn Listener, revision: RevisionId) {
    let sandbox = node.plan(policy, revision);
    node.warming.note_start(node.now, revision, sandbox);
    node.review(policy, revision);
}
