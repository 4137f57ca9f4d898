//! Whether calls that find no idle sandbox should start one, or wait for one.

use super::admission::MANY_PAUSED;
use super::backlog::Backlog;
use super::job::Role;
use super::jobs::Jobs;
use super::memory::{self, MemoryWait};
use crate::estimates::profile::Estimate;
use crate::estimates::share::LIGHT;
use crate::node::Node;
use crate::node::cores::Core;
use crate::{CallKey, Nanos, RevisionId};

/// A start on a core that would be idle costs only memory, so it takes this much less to justify.
const IDLE_CORE_DISCOUNT: Nanos = 4;

#[derive(Clone, Copy)]
pub(super) struct Growth<'a> {
    backlog: &'a Backlog,
    jobs: &'a Jobs,
    memory: &'a MemoryWait,
}

impl<'a> Growth<'a> {
    pub(super) fn new(backlog: &'a Backlog, jobs: &'a Jobs, memory: &'a MemoryWait) -> Self {
        Self {
            backlog,
            jobs,
            memory,
        }
    }

    /// It does once waiting, past and foreseen, costs as much as a start. So one call waits for a
    /// sandbox that is about to free up, but calls do not go on doing so for ever.
    pub(super) fn pays(self, node: &mut Node, call: CallKey, estimate: Estimate) -> bool {
        let revision = node.queue[call].revision;
        let own = node.pool.of(revision);
        if own.cold_starts.len() >= usable_cores(node) || self.memory.revision() == Some(revision) {
            return false;
        }
        if own.live == 0 || own.warm_ups.len() > 0 {
            return true;
        }
        let (live, cores) = (own.live as Nanos, usable_cores(node) as Nanos);
        let alike = self.backlog.class_of(&node.queue[call]).len() as Nanos;
        let waiting = (node.queue.queued_calls() + self.jobs.count_preempted()) as Nanos;
        let obstacle = (estimate.share >= LIGHT)
            .then(|| self.obstacle(node, revision))
            .flatten();
        // What a start would spare the class, how many of it gain as time passes, and who loses.
        let (foreseen, gainers, losers) = if let Some(left) = obstacle {
            if left <= estimate.time {
                return false;
            }
            // Half counts, as a call in a long tail often ends far sooner than the mean says.
            let gain = (left / 2).saturating_sub(estimate.time);
            (gain.saturating_mul(alike.div_ceil(cores)), 1, waiting - 1)
        } else {
            let behind = estimate.time.saturating_mul(alike - 1) / live;
            (
                behind.saturating_add(self.next_free(node, revision)),
                alike,
                waiting - alike,
            )
        };
        let is_spare = obstacle.is_none() && node.cores.has_unowned();
        let price = if is_spare && node.budget().fits_freely(revision) {
            node.cold_start(revision) / IDLE_CORE_DISCOUNT
        } else {
            node.cold_start(revision).saturating_mul(1 + losers / cores)
        };
        let waited = node.revisions[revision].sandbox_wait.total();
        let pays = waited.saturating_add(foreseen) >= price && memory::can_grow(node, revision);
        if !pays {
            node.revisions[revision]
                .sandbox_wait
                .begin(node.now, gainers);
        }
        pays
    }

    /// With a sandbox for each core, one more adds no throughput, and only lets calls pass one that
    /// has begun. This is what is left of that one: the next to resume, or else the next to pause.
    fn obstacle(self, node: &Node, revision: RevisionId) -> Option<Nanos> {
        if node.pool.of(revision).ready() < usable_cores(node) {
            return None;
        }
        let left = |sandbox| {
            let job = &self.jobs[sandbox];
            (job.revision == revision).then(|| job.left_at(node.now))
        };
        let preempted = self.jobs.preempted().take(MANY_PAUSED * node.config.cores);
        let owners = node.cores.all().iter().filter_map(Core::owner);
        (preempted.filter_map(left).min()).or_else(|| owners.filter_map(left).max())
    }

    /// Of like calls the oldest ends first, and of others the newest, as it went ahead of the rest.
    fn next_free(self, node: &Node, revision: RevisionId) -> Nanos {
        let ends = node.pool.of(revision).oldest_and_newest_busy();
        let jobs = ends.filter_map(|sandbox| self.jobs.get(sandbox));
        let running = jobs.filter(|job| matches!(job.role, Role::Owner | Role::CoScheduled));
        let soonest = running.map(|job| job.left_at(node.now)).min();
        soonest.unwrap_or(Nanos::MAX)
    }
}

fn usable_cores(node: &Node) -> usize {
    node.config.tenant_cores().unwrap_or(node.config.cores)
}
