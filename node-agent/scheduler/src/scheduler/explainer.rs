//! Works out why a call waits, and how a revision stands.

use std::time::Duration;

use crate::estimates::profile::Kind;
use crate::node::Node;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::node::revisions::Image;
use crate::policy::Policy;
use crate::{CallKey, Obstacle, Overview, Prospect, Request, RevisionId};

#[derive(Clone, Copy)]
pub(super) struct Explainer<'a> {
    node: &'a Node,
    policy: &'a dyn Policy,
}

impl<'a> Explainer<'a> {
    pub(super) fn new(node: &'a Node, policy: &'a dyn Policy) -> Self {
        Self { node, policy }
    }

    pub(super) fn prospect(
        self,
        call: CallKey,
        revision: RevisionId,
        request: &Request,
    ) -> Prospect {
        let Self { node, policy } = self;
        let mut prospect = Prospect {
            strategy: node.config.strategy,
            ..Prospect::default()
        };
        if !node.revisions.is_active(revision) {
            return prospect;
        }
        let call = node.queue.get(call);
        let estimate = policy.estimate(node, revision, Kind::of(request));
        prospect.expected =
            (policy.is_learned(node, revision)).then_some(Duration::from_nanos(estimate.time));
        prospect.priority = Duration::from_nanos(policy.priority(call, estimate));
        prospect.obstacles = match call.map(|it| it.stage) {
            Some(Stage::Running(_)) => return prospect,
            Some(Stage::Cold) => [None, None, Some(self.cold_obstacle(revision))],
            _ => self.obstacles(revision),
        };
        let own = node.pool.of(revision);
        let others = node
            .queue
            .waiting(revision)
            .saturating_sub(call.is_some().into());
        prospect.lacks_sandbox =
            own.idle() == 0 && (own.busy() > 0 || others >= own.spec.concurrency);
        prospect
    }

    pub(super) fn overview(self, now: Duration, revision: RevisionId) -> Option<Overview> {
        let Self { node, policy } = self;
        if !node.revisions.is_active(revision) {
            return None;
        }
        let heads = (Stage::WAITING.iter()).filter_map(|&stage| node.queue.first(revision, stage));
        let oldest = heads.map(|call| node.queue[call].arrival.at).min();
        let own = node.pool.of(revision);
        Some(Overview {
            waiting: node.queue.waiting(revision),
            longest_wait: now.saturating_sub(oldest.map_or(now, Duration::from_nanos)),
            sandboxes: own.live,
            expected: (policy.expected_range(node, revision))
                .map(|(least, most)| (Duration::from_nanos(least), Duration::from_nanos(most))),
            cold_start: own.cold_start.map(Duration::from_nanos),
        })
    }

    fn cold_obstacle(self, revision: RevisionId) -> Obstacle {
        let newest = self.node.pool.of(revision).cold_starts.back();
        match newest.map(|it| self.node.pool[it].state) {
            Some(State::Planned) => Obstacle::Eviction,
            _ => Obstacle::Start,
        }
    }

    fn obstacles(self, revision: RevisionId) -> [Option<Obstacle>; 3] {
        let Self { node, policy } = self;
        let found = [
            policy.core_obstacle(node, revision),
            (node.revisions[revision].image == Image::Preparing).then_some(Obstacle::Image),
            self.sandbox_obstacle(revision),
        ];
        match found {
            [None, None, None] if policy.is_behind_memory(node) => {
                [Some(Obstacle::BehindMemory), None, None]
            }
            found => found,
        }
    }

    fn sandbox_obstacle(self, revision: RevisionId) -> Option<Obstacle> {
        let Self { node, policy } = self;
        let (budget, chosen) = (node.budget(), policy.start_obstacle(node, revision));
        let lacks_headroom = || !policy.has_headroom(node, revision);
        Some(match node.pool.of(revision).idle() {
            _ if budget.exceeds_share(revision) => Obstacle::Memory,
            1.. => return lacks_headroom().then_some(Obstacle::Headroom),
            _ if node.may_not_start(revision) => Obstacle::BackOff,
            _ if node.pool.is_at_max(revision) => Obstacle::MaxSandboxes,
            _ if !budget.can_fit_tenant(revision) => Obstacle::TenantMemory,
            _ if chosen == Some(Obstacle::Memory) || !budget.can_fit_pool(revision) => {
                Obstacle::Memory
            }
            _ if lacks_headroom() => Obstacle::Headroom,
            _ if node.starts_suffice(revision) => Obstacle::BusySandboxes,
            _ => return chosen,
        })
    }
}
