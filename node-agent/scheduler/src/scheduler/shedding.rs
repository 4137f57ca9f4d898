//! Which call is refused when the queue is full: the costliest of the tenant that holds the most.

use super::settle::settle;
use crate::estimates::profile::{FIRST_GUESS, LATER_GUESS};
use crate::node::Node;
use crate::node::queue::{Candidate, Resource, Stage};
use crate::node::tenants::Scope;
use crate::policy::Policy;
use crate::{CallKey, Nanos, Refusal, RevisionId};

/// One bound on the queue.
#[derive(Clone, Copy)]
struct Limit {
    scope: Scope,
    resource: Resource,
}

impl Limit {
    fn all(scopes: &[Scope]) -> impl Iterator<Item = Self> + Clone {
        (scopes.iter()).flat_map(|&scope| Resource::ALL.map(|resource| Self { scope, resource }))
    }

    fn held(self, node: &Node) -> u128 {
        match (self.scope, self.resource) {
            (Scope::Tenant(tenant), resource) => node.queue.occupancy.size(tenant, resource),
            (Scope::Node, Resource::Calls) => node.queue.queued_calls() as u128,
            (Scope::Node, Resource::Bytes) => node.queue.queued_bytes(),
        }
    }

    fn allowed(self, node: &Node) -> u128 {
        let whole = match self.resource {
            Resource::Calls => node.config.max_calls as u128,
            Resource::Bytes => node.config.max_bytes.into(),
        };
        match self.scope {
            Scope::Tenant(_) => {
                (whole * u128::from(node.config.tenant_queue_percent)).div_ceil(100)
            }
            Scope::Node => whole,
        }
    }

    fn shed(self, node: &mut Node, policy: &mut dyn Policy, call: CallKey) {
        let refusal = match (self.scope, self.resource) {
            (Scope::Tenant(_), _) => Refusal::QueueShare,
            (Scope::Node, Resource::Calls) => Refusal::QueueFull,
            (Scope::Node, Resource::Bytes) => Refusal::QueueBytes,
        };
        node.refuse(policy, call, refusal);
        settle(node, policy);
    }
}

/// Makes room for a call that has just arrived, if it has to wait, or else refuses it.
pub(super) fn make_room_for(node: &mut Node, policy: &mut dyn Policy, id: CallKey) {
    let Some(call) = node.queue.get(id).filter(|it| it.stage.is_queued()) else {
        return;
    };
    // Nearly every call fits, which this shows at less cost than going through the limits.
    let fits = |resource| {
        let limit = Limit {
            scope: Scope::Node,
            resource,
        };
        limit.held(node) <= limit.allowed(node)
    };
    let has_shares = node.config.tenant_queue_percent < 100;
    if (!has_shares && Resource::ALL.into_iter().all(fits)) || node.must_keep(id) {
        return;
    }
    let taken = Resource::ALL.map(|resource| resource.taken_by(call));
    let scopes = [
        Scope::Tenant(node.revisions[call.revision].tenant),
        Scope::Node,
    ];
    let limits = Limit::all(if has_shares { &scopes } else { &[Scope::Node] });
    // No other call is shed for one that could never fit.
    let is_too_large = |it: &Limit| taken[it.resource as usize] > it.allowed(node);
    if let Some(limit) = limits.clone().find(is_too_large) {
        return limit.shed(node, policy, id);
    }
    for limit in limits {
        // What was queued before a limit was lowered may stay.
        let before = limit
            .held(node)
            .saturating_sub(taken[limit.resource as usize]);
        while limit.held(node) > limit.allowed(node).max(before) && node.queue.is_queued(id) {
            let victim = costliest(node, policy, limit).unwrap_or(id);
            limit.shed(node, policy, victim);
        }
    }
}

/// Whether so many more calls and bytes of the revision could be queued with none refused.
pub(super) fn has_room(node: &Node, revision: RevisionId, calls: usize, bytes: u64) -> bool {
    let scopes = [Scope::Tenant(node.revisions[revision].tenant), Scope::Node];
    let more = [calls as u128, bytes.into()];
    Limit::all(&scopes).all(|it| it.held(node) + more[it.resource as usize] <= it.allowed(node))
}

fn costliest(node: &mut Node, policy: &dyn Policy, limit: Limit) -> Option<CallKey> {
    loop {
        while let Some(revision) = node.queue.occupancy.pop_changed() {
            let candidates = candidates(node, policy, revision);
            node.queue.occupancy.offer(revision, candidates);
        }
        let call = node
            .queue
            .occupancy
            .costliest(limit.scope, limit.resource)?;
        if !node.must_keep(call) {
            return Some(call);
        }
        // It has become so since it was offered.
        let revision = node.queue[call].revision;
        node.queue.occupancy.touch(revision);
    }
}

/// A call costs the room that it takes, times how long it would run. Of like calls the newest goes,
/// as it has waited least.
fn candidates(
    node: &mut Node,
    policy: &dyn Policy,
    revision: RevisionId,
) -> [Option<Candidate>; 2] {
    let newest = policy.sheddable(node, revision);
    let waiting = node.queue.waiting(revision);
    // An unseen revision gets one call in, so that it is learned, but a burst to it displaces no
    // call that is known to be short.
    let least = match waiting + node.pool.of(revision).busy() {
        _ if policy.is_learned(node, revision) => 1,
        1 => FIRST_GUESS,
        _ => LATER_GUESS,
    };
    Resource::ALL.map(|resource| {
        let candidate = |&(call, time): &(CallKey, Nanos)| Candidate {
            cost: resource.taken_by(&node.queue[call]) * u128::from(time.max(least)),
            queued_calls: waiting - node.queue.count(revision, Stage::Cold),
            serial: node.queue[call].serial,
            call,
            revision,
        };
        newest.iter().map(candidate).max()
    })
}
