//! What spill-over, autoscalers and balancers ask of a node: how long a call would wait here, and
//! what the node lacks.

use super::shedding;
use crate::estimates::profile::{Estimate, Kind};
use crate::forecast::{Begun, Discipline, Forecast, Need, band};
use crate::node::Node;
use crate::node::queue::Stage;
use crate::node::revisions::Image;
use crate::policy::{Policy, joins};
use crate::{CallKey, Nanos, Request, RevisionId, SECOND};

/// A forecast looks at no more than this many calls that have begun, for each core.
const MOST_BEGUN: usize = 16;
/// Stands in for the time to fetch an image.
const PULL: Nanos = 2 * SECOND;

#[derive(Clone, Copy)]
pub(crate) struct Predictor<'a> {
    node: &'a Node,
    policy: &'a dyn Policy,
}

/// Brings the queue's workload up to date, as `forecast` and `queued_work` need it.
pub(super) fn price_queue(node: &mut Node, policy: &dyn Policy) {
    while let Some(revision) = node.queue.workload.pop_changed() {
        let predictor = Predictor::new(node, policy);
        let part = |(calls, estimate)| (calls as u64, predictor.need_for(revision, estimate));
        let parts = policy
            .ranked(node, revision)
            .into_iter()
            .map(part)
            .collect();
        node.queue.workload.price(revision, parts);
    }
}

impl<'a> Predictor<'a> {
    pub(super) fn new(node: &'a Node, policy: &'a dyn Policy) -> Self {
        Self { node, policy }
    }

    pub(super) fn busy_cores(self) -> usize {
        self.policy
            .busy_cores(self.node)
            .min(self.node.config.cores)
    }

    /// The cores that no call wants.
    pub(crate) fn spare_cores(self) -> usize {
        match self.node.queue.queued_calls() {
            0 => self.node.config.cores - self.busy_cores(),
            _ => 0,
        }
    }

    pub(super) fn queued_work(self) -> Nanos {
        let piles = self.node.queue.workload.piles().iter();
        let work =
            piles.map(|pile| pile.work).sum::<u128>() + self.policy.displaced_work(self.node);
        work.try_into().unwrap_or(Nanos::MAX)
    }

    pub(super) fn unmet_memory(self) -> u64 {
        let Self { node, policy } = self;
        let mut openings = policy.openings(node, node.config.cores - self.busy_cores());
        let mut wanted = 0;
        for (revision, calls) in node.queue.workload.ranked() {
            let own = node.pool.of(revision);
            let more = calls.saturating_sub(own.idle() as u64).min(openings);
            openings -= more;
            wanted += u128::from(more) * own.memory_of(1);
        }
        let free = u128::from(node.config.memory_pool).saturating_sub(node.pool.memory().in_use());
        wanted.saturating_sub(free).try_into().unwrap_or(u64::MAX)
    }

    pub(super) fn forecast(self) -> Forecast {
        let Self { node, policy } = self;
        let workload = &node.queue.workload;
        let some = workload.begun().take(MOST_BEGUN * node.config.cores);
        let mut begun: Vec<_> = some.map(|call| policy.begun(node, call)).collect();
        begun.sort_by_key(|it| it.key);
        Forecast {
            cores: node.config.cores,
            discipline: match node.config.strategy.pins() {
                true => Discipline::InOrder,
                false => Discipline::AllAtOnce(workload.begun_calls() as u64),
            },
            seniority: policy.seniority(node),
            begun,
            piles: *workload.piles(),
            booked: Vec::new(),
        }
    }

    /// Whether a call is plainly best served here. That holds even if it is cold, as it can still
    /// move while its sandbox starts.
    pub(crate) fn has_core_for(self, revision: RevisionId) -> bool {
        let Self { node, policy } = self;
        node.revisions.is_active(revision)
            && node.refusal_for(revision).is_none()
            && (joins::can_join(policy, node, revision)
                || self.spare_cores() > 0 && !policy.is_blocked(node, revision))
    }

    /// `None` once the revision has been removed.
    pub(crate) fn need(self, revision: RevisionId, request: &Request) -> Option<Need> {
        (self.node.revisions.is_active(revision)).then(|| self.need_of(revision, Kind::of(request)))
    }

    /// Goes by a peer's `time` and `start` where this node knows no better. A message has zero for
    /// what its sender does not know.
    pub(crate) fn need_with_peer_estimates(
        self,
        revision: RevisionId,
        request: &Request,
        time: Nanos,
        start: Nanos,
    ) -> Option<Need> {
        let mut need = self.need(revision, request)?;
        // Unpinned, each node's times are stretched by its own load, so they do not compare.
        let knows = self.node.revisions[revision].history.expected().is_some();
        if time > 0 && !(knows && self.node.config.strategy.pins()) {
            need = self.need_for(revision, Estimate { time, share: 1.0 });
        }
        if start > 0 && self.node.pool.of(revision).cold_start.is_none() {
            need.start = start;
        }
        Some(need)
    }

    /// Since when a call that has not started has waited, and what it needs.
    pub(crate) fn waiting(self, id: CallKey) -> Option<(Nanos, Need)> {
        let call = self
            .node
            .queue
            .is_waiting(id)
            .then(|| &self.node.queue[id])?;
        Some((call.since, self.need_of(call.revision, call.kind)))
    }

    /// The time that a call would lose if it arrived now, or `None` if it would be refused.
    pub(crate) fn wait_of_new(
        self,
        forecast: &Forecast,
        revision: RevisionId,
        need: Need,
        request: &Request,
    ) -> Option<Nanos> {
        let (wait, booked) = (
            self.wait(forecast, revision, need, 0),
            forecast.booked.len(),
        );
        let has_room = shedding::has_room(self.node, revision, booked + 1, request.queued_bytes);
        let must_queue = self.spare_cores() <= booked && wait > 0;
        (self.node.refusal_for(revision).is_none() && (has_room || !must_queue)).then_some(wait)
    }

    /// What a waiting call has yet to lose, if `behind` of its like came after it.
    pub(crate) fn wait_of_queued(
        self,
        forecast: &Forecast,
        id: CallKey,
        need: Need,
        behind: u64,
    ) -> Nanos {
        let call = &self.node.queue[id];
        // A wait that has outlasted its estimate is likely to go on.
        let waited = self.node.now - call.since;
        match call.stage {
            Stage::Ranked => self.wait(forecast, call.revision, need, behind + 1),
            Stage::Cold => {
                (need.start.abs_diff(waited)).min(self.reuse(forecast, call.revision, need, 0))
            }
            Stage::Parked | Stage::Running(_) => PULL.max(waited).saturating_add(need.start),
        }
    }

    fn need_of(self, revision: RevisionId, kind: Kind) -> Need {
        self.need_for(revision, self.policy.estimate(self.node, revision, kind))
    }

    fn need_for(self, revision: RevisionId, estimate: Estimate) -> Need {
        let work = estimate.cost(|| Some(1.0));
        Need {
            key: self.policy.key(self.node, revision, work),
            time: estimate.time,
            work,
            start: self.node.cold_start(revision),
        }
    }

    /// It needs a core, and either a sandbox that frees up or one that is started.
    fn wait(self, forecast: &Forecast, revision: RevisionId, need: Need, behind: u64) -> Nanos {
        let Self { node, policy } = self;
        if joins::can_join(policy, node, revision) {
            return 0;
        }
        let ahead = self
            .like_calls_ahead(forecast, revision, need)
            .saturating_sub(behind);
        let core =
            (forecast.wait(need, behind)).max(self.within_share(forecast, revision, need, ahead));
        let reuse = self.reuse(forecast, revision, need, ahead);
        if node.may_not_start(revision) || node.pool.is_at_max(revision) && reuse < Nanos::MAX {
            return core.max(reuse);
        }
        let mut start = need.start;
        if node.revisions[revision].image != Image::Present {
            start = start.saturating_add(PULL);
        }
        if !(node.budget().can_fit_pool(revision) && node.budget().can_fit_tenant(revision)) {
            // Memory comes free as calls end, and those that are queued want it too.
            let soonest = forecast.begun.iter().map(|it| it.left).min();
            let queue = forecast.wait(
                Need {
                    key: Nanos::MAX,
                    ..need
                },
                behind,
            );
            start = start.saturating_add(soonest.unwrap_or(0).max(queue));
        }
        core.max(reuse).min(core.saturating_add(start))
    }

    /// The revision's queued and booked calls that would not go after one with this need.
    fn like_calls_ahead(self, forecast: &Forecast, revision: RevisionId, need: Need) -> u64 {
        let booked = forecast.booked.iter().filter(|it| it.0 == revision);
        let queued = self.node.queue.workload.parts(revision).iter().copied();
        let alike = queued.chain(booked.map(|it| (1, it.1)));
        let ahead = alike.filter(|(_, other)| band(other.key) <= band(need.key));
        ahead.map(|(calls, _)| calls).sum()
    }

    /// How long until the tenant's limit on cores lets the call run.
    fn within_share(
        self,
        forecast: &Forecast,
        revision: RevisionId,
        need: Need,
        ahead: u64,
    ) -> Nanos {
        let Some(most) = self.node.config.tenant_cores() else {
            return 0;
        };
        let tenant = |revision| self.node.revisions.get(revision).map(|it| it.tenant);
        let is_ahead = |it: &&Begun| {
            it.is_heavy && it.key <= need.key && tenant(it.revision) == tenant(revision)
        };
        let lefts = forecast.begun.iter().filter(is_ahead).map(|it| it.left);
        let unserved = (lefts.clone().count() as u64 + ahead).checked_sub(most as u64);
        unserved.map_or(0, |it| free_after(lefts.min(), need.work, it, most))
    }

    /// How long until one of the revision's present sandboxes is free for the call.
    fn reuse(self, forecast: &Forecast, revision: RevisionId, need: Need, ahead: u64) -> Nanos {
        let own = self.node.pool.of(revision);
        let Some(unserved) = ahead.checked_sub(own.idle() as u64) else {
            return 0;
        };
        if own.ready() == 0 {
            return Nanos::MAX;
        }
        let running = (forecast.begun.iter()).filter(|it| it.revision == revision && !it.is_start);
        free_after(
            running.map(|it| it.left).min(),
            need.time,
            unserved,
            own.ready(),
        )
    }
}

/// When one of so many `servers` is free for a call, if `unserved` that take `each` wait for them too.
fn free_after(soonest: Option<Nanos>, each: Nanos, unserved: u64, servers: usize) -> Nanos {
    let rest = each.saturating_mul(unserved) / servers.max(1) as u64;
    soonest.unwrap_or(each).saturating_add(rest)
}
