//! Which of the stops that a driver has put off, for [work after a reply](crate::background), hold
//! up a call.

use std::collections::BTreeMap;

use crate::SandboxId;
use crate::node::Node;
use crate::policy::Policy;

/// `delayed` is oldest first, and the newest may stay the longest.
pub(super) fn blocking(node: &Node, policy: &dyn Policy, delayed: &[SandboxId]) -> Vec<SandboxId> {
    let (pool, mut found) = (&node.pool, Vec::new());
    for revision in node.blocked_with_calls().filter(|&it| pool.is_at_max(it)) {
        let own = pool.of(revision);
        let free = (own.spec.max_sandboxes.unwrap_or(0)).saturating_sub(own.live);
        let of_function = (delayed.iter().rev()).filter(|&&it| pool[it].name == own.spec.name);
        if let Some(may_stay) = free.checked_sub(1) {
            found.extend(of_function.skip(may_stay));
        }
    }
    // Memory matters only if a sandbox cannot start for want of it, and calls wait for or behind that.
    let is_awaited = |planned| node.queue.waiting(pool[planned].revision) > 0;
    if pool.planned().next().is_none()
        || !(policy.lacks_memory(node) || pool.planned().any(is_awaited))
    {
        return found;
    }
    let (mut kept, mut kept_by_tenant) = (pool.memory().committed, BTreeMap::new());
    for &id in delayed.iter().rev() {
        let (memory, tenant) = (u128::from(pool[id].memory), pool[id].tenant);
        let own = (kept_by_tenant.entry(tenant)).or_insert(pool.tenant_memory(tenant).committed);
        if found.contains(&id) {
            continue;
        }
        if kept + memory <= node.config.memory_pool.into()
            && *own + memory <= node.config.tenant_memory.into()
        {
            (kept, *own) = (kept + memory, *own + memory);
        } else {
            found.push(id);
        }
    }
    found
}
