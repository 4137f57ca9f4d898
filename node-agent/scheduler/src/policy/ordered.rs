//! Serves calls strictly by a priority that is fixed on arrival. A call keeps its core to its end,
//! and starts a sandbox whenever its turn comes and it finds none idle.

use super::priority::Priority;
use super::ranking::{Rank, Ranking};
use super::{Dispatched, Forecaster, Lacks, Policy, children, joins, uninterrupted};
use crate::estimates::profile::{Estimate, Kind};
use crate::forecast::Begun;
use crate::node::cores::Grant;
use crate::node::pool::EvictionOrder;
use crate::node::queue::{Call, Stage};
use crate::node::{Listener, Node};
use crate::{CallKey, Nanos, Obstacle, RevisionId, SECOND, SandboxId, TenantId};

/// Stands in, in forecasts, for a revision none of whose calls has finished.
const UNKNOWN: Nanos = SECOND;

#[derive(Debug)]
pub(crate) struct Ordered {
    priority: Box<dyn Priority>,
    ranking: Ranking,
    dispatched: Dispatched,
}

impl Ordered {
    pub(crate) fn by(priority: impl Priority + 'static) -> Self {
        Self {
            priority: Box::new(priority),
            ranking: Ranking::default(),
            dispatched: Dispatched::default(),
        }
    }

    /// Nothing passes a call that waits for memory, or small functions could starve a large one.
    /// Other tenants do until its own has no sandbox in use, or it is starved.
    fn serve_queue(&mut self, node: &mut Node) -> Dispatched {
        joins::fill(self, node);
        if node.child_lacks_memory {
            return Dispatched::ShortOfMemory;
        }
        while let Some(call) = self.ranking.first() {
            let revision = node.queue[call].revision;
            let own = node.pool.of(revision);
            let (tenant, idle, warm_up) = (own.tenant, own.warmest(), own.warm_ups.front());
            let rank = |it: &Self, node: &Node| it.rank(&node.queue[call]);
            if self.is_blocked(node, revision) {
                node.blocked.insert(revision);
                self.ranking.hold(tenant, revision, rank(self, node));
            } else if idle.is_none() && node.needs_no_core(revision) {
                node.divert(self, call);
            } else if !node.cores.can_acquire() {
                break;
            } else if !node.pool.may_take_grant(revision)
                || self.ranking.is_behind_aside(tenant, rank(self, node))
            {
                self.ranking.set_aside(tenant, rank(self, node));
            } else if node.budget().must_yield(revision) {
                node.wait_for_memory(revision);
                self.ranking.set_aside(tenant, rank(self, node));
            } else if let Some(sandbox) = idle {
                self.run(node, call, sandbox, false);
            } else if let Some(sandbox) = warm_up {
                self.await_start(node, call, sandbox);
            } else if !node.prepare(revision) {
                node.set_stage(self, call, Stage::Parked);
            } else if !node.budget().can_fit_tenant(revision) {
                self.ranking.set_aside(tenant, rank(self, node));
            } else if node.budget().can_fit_pool(revision) {
                let sandbox = node.plan(self, revision);
                self.await_start(node, call, sandbox);
            } else {
                node.wait_for_memory(revision);
                return Dispatched::ShortOfMemory;
            }
            joins::fill(self, node);
        }
        Dispatched::All
    }

    fn rank(&self, call: &Call) -> Rank {
        (self.priority.of(&call.arrival), call.serial)
    }

    fn run(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId, is_cold: bool) {
        let grant = take_grant(node, call, sandbox);
        let waited = node.begin_call(self, call, sandbox, grant);
        let placement = node.cores.placement(Some(grant));
        node.send_run(call, sandbox, placement, is_cold.then_some(waited));
    }

    /// Gives a sandbox that is on its way a core, and lets the call wait for it.
    fn await_start(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) {
        if node.failures.is_in_doubt(node.pool[sandbox].revision) {
            return node.divert(self, call);
        }
        let grant = take_grant(node, call, sandbox);
        node.pool.regrant(node.now, sandbox, Some(grant));
        node.set_stage(self, call, Stage::Cold);
    }
}

fn take_grant(node: &mut Node, call: CallKey, sandbox: SandboxId) -> Grant {
    if let Some(grant) = grant_to_borrow(node, call) {
        node.vacate(sandbox);
        return node.cores.borrow(grant);
    }
    let (grant, thawed) = node.cores.acquire(sandbox, node.pool[sandbox].grant);
    if let Some(other) = thawed.filter(|&it| it != sandbox) {
        node.freeze(other);
    }
    grant
}

/// One child at a time runs on its parent's core. If the parent computes meanwhile, the two share it.
fn grant_to_borrow(node: &Node, call: CallKey) -> Option<Grant> {
    let parent = node.queue.parent_of(call)?;
    let Stage::Running(sandbox) = parent.stage else {
        return None;
    };
    if !node.config.strategy.pins() {
        return Some(Grant::Unpinned);
    }
    (node.pool[sandbox].grant).filter(|_| parent.core_borrower == Some(call))
}

impl Listener for Ordered {
    fn on_enqueue(&mut self, node: &mut Node, id: CallKey) {
        let call = &node.queue[id];
        if call.stage == Stage::Ranked {
            self.ranking.insert(self.rank(call), id);
        }
    }

    fn on_dequeue(&mut self, node: &mut Node, id: CallKey) {
        let call = &node.queue[id];
        if call.stage == Stage::Ranked {
            let tenant = node.pool.of(call.revision).tenant;
            self.ranking.remove(tenant, call.revision, self.rank(call));
        }
    }

    fn on_tenant_room(&mut self, tenant: TenantId) {
        self.ranking.recall(tenant);
    }

    fn on_grant_lost(&mut self, node: &mut Node, _sandbox: SandboxId, grant: Grant) {
        node.cores.release(grant, None);
    }
}

impl Policy for Ordered {
    fn configure(&mut self, node: &mut Node) {
        node.pool.evict_in(EvictionOrder::LeastRecentlyUsed);
        node.pool.limit_grants(node.config.tenant_cores());
    }

    fn dispatch(&mut self, node: &mut Node) -> Dispatched {
        children::serve(self, node, |_, _| true);
        self.dispatched = self.serve_queue(node);
        self.dispatched
    }

    fn lacks_memory(&self, node: &Node) -> bool {
        self.dispatched == Dispatched::ShortOfMemory || node.budget().has_waiters()
    }

    fn core_obstacle(&self, node: &Node, revision: RevisionId) -> Option<Obstacle> {
        if !node.pool.may_take_grant(revision) {
            return Some(Obstacle::TenantCores);
        }
        (!node.cores.can_acquire()).then_some(Obstacle::Cores)
    }

    fn run_at_once(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) {
        self.run(node, call, sandbox, false);
    }

    fn release(&mut self, node: &mut Node, sandbox: SandboxId, grant: Grant, _: bool) -> bool {
        node.cores.release(grant, Some(sandbox))
    }

    fn offer(&mut self, node: &mut Node, sandbox: SandboxId, is_new: bool) -> bool {
        let revision = node.pool[sandbox].revision;
        let first = |stage| node.queue.first(revision, stage);
        let parked = || first(Stage::Parked).filter(|_| !self.is_blocked(node, revision));
        let has_core = |&call: &CallKey| {
            self.core_obstacle(node, revision).is_none() || grant_to_borrow(node, call).is_some()
        };
        let Some(call) = first(Stage::Cold).or_else(parked).filter(has_core) else {
            return false;
        };
        self.run(node, call, sandbox, is_new);
        true
    }

    fn on_unblocked(&mut self, revision: RevisionId) {
        self.ranking.release(revision);
    }

    fn may_serve_orphan(&self, node: &Node, revision: RevisionId) -> bool {
        self.core_obstacle(node, revision).is_none()
    }

    fn serve_child(
        &mut self,
        node: &mut Node,
        call: CallKey,
        idle: Option<SandboxId>,
    ) -> Result<(), Lacks> {
        if let Some(sandbox) = idle {
            self.run(node, call, sandbox, false);
            return Ok(());
        }
        let revision = node.queue[call].revision;
        let sandbox = match node.pool.of(revision).warm_ups.front() {
            Some(sandbox) => sandbox,
            None if !node.budget().can_fit_tenant(revision) => return Err(Lacks::Sandbox),
            None if !node.budget().can_fit_pool(revision) => return Err(Lacks::Memory),
            None => node.plan(self, revision),
        };
        self.await_start(node, call, sandbox);
        Ok(())
    }

    fn join(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) -> bool {
        node.join(self, call, sandbox, 0);
        true
    }
}

impl Forecaster for Ordered {
    fn is_learned(&self, node: &Node, revision: RevisionId) -> bool {
        node.revisions[revision].history.expected().is_some()
    }

    fn estimate(&self, node: &Node, revision: RevisionId, _kind: Kind) -> Estimate {
        let time = node.revisions[revision]
            .history
            .expected()
            .unwrap_or(UNKNOWN);
        Estimate { time, share: 1.0 }
    }

    fn expected_range(&self, node: &Node, revision: RevisionId) -> Option<(Nanos, Nanos)> {
        (node.revisions[revision].history.expected()).map(|mean| (mean, mean))
    }

    fn priority(&self, call: Option<&Call>, _estimate: Estimate) -> u64 {
        call.map_or(0, |it| self.priority.of(&it.arrival))
    }

    fn ranked(&self, node: &Node, revision: RevisionId) -> Vec<(usize, Estimate)> {
        let calls = node.queue.count(revision, Stage::Ranked);
        vec![(calls, self.estimate(node, revision, Kind::default()))]
    }

    fn sheddable(&self, node: &mut Node, revision: RevisionId) -> Vec<(CallKey, Nanos)> {
        let time = node.revisions[revision].history.expected().unwrap_or(0);
        let newest =
            |stage| (node.queue.newest_first(revision, stage)).find(|&it| !node.must_keep(it));
        let calls = [Stage::Parked, Stage::Ranked]
            .into_iter()
            .filter_map(newest);
        calls.map(|call| (call, time)).collect()
    }

    fn key(&self, node: &Node, revision: RevisionId, work: Nanos) -> Nanos {
        self.priority
            .key(work, node.revisions.recent_calls(revision))
    }

    fn seniority(&self, node: &Node) -> Nanos {
        let oldest = node.queue.oldest().filter(|_| self.priority.ages());
        oldest.map_or(0, |call| node.now - node.queue[call].since)
    }

    fn begun(&self, node: &Node, call: CallKey) -> Begun {
        uninterrupted(self, node, call)
    }

    fn busy_cores(&self, node: &Node) -> usize {
        node.queue.workload.begun_calls()
    }

    fn openings(&self, node: &Node, free: usize) -> u64 {
        if node.config.strategy.pins() {
            free as u64
        } else {
            u64::MAX
        }
    }

    fn displaced_work(&self, node: &Node) -> u128 {
        let beyond = node.queue.workload.begun().skip(node.config.cores);
        beyond.map(|it| u128::from(self.begun(node, it).left)).sum()
    }

    fn is_behind_memory(&self, node: &Node) -> bool {
        node.queue.queued_calls() > 1
    }
}
