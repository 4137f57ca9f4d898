//! What a call is expected to take, and where the strategy would put it.

use corelane_model::Strategy;

use crate::estimates::profile::{Estimate, Kind};
use crate::forecast::Need;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{Nanos, Request, RevisionId, SECOND};

/// Stands in for a revision none of whose calls has finished.
const UNKNOWN: Nanos = SECOND;

impl Scheduler {
    pub(crate) fn need(&self, revision: RevisionId, request: &Request) -> Option<Need> {
        (self.is_active(revision)).then(|| self.need_of(revision, Kind::of(request)))
    }

    /// Goes by a peer's `time` and `start` where this node knows no better.
    pub(crate) fn need_by_hearsay(
        &self,
        revision: RevisionId,
        request: &Request,
        time: Nanos,
        start: Nanos,
    ) -> Option<Need> {
        let mut need = self.need(revision, request)?;
        // Under `Shared` each node's times are stretched by its own load, so they do not compare.
        let knows = self.revisions[revision].history.expected().is_some();
        if time > 0 && !(knows && self.config.strategy.pins()) {
            need = self.need_for(revision, Estimate { time, share: 1.0 });
        }
        if start > 0 && self.pool.of(revision).cold_start.is_none() {
            need.start = start;
        }
        Some(need)
    }

    pub(super) fn need_of(&self, revision: RevisionId, kind: Kind) -> Need {
        let estimate = if self.is_adaptive() {
            self.queue.backlog.known(revision).foresee(kind)
        } else {
            self.by_history(revision)
        };
        self.need_for(revision, estimate)
    }

    /// Brings the workload up to date.
    pub(super) fn price_queue(&mut self) {
        while let Some(revision) = self.queue.workload.pop_changed() {
            let part = |calls, estimate| (calls as u64, self.need_for(revision, estimate));
            let parts = if self.is_adaptive() {
                let profile = self.queue.backlog.known(revision);
                let classes = profile.classes.iter().filter(|it| it.line.len() > 0);
                let parts = classes.map(|it| part(it.line.len(), profile.estimate(it)));
                parts.collect()
            } else {
                let calls = self.queue.count(revision, Stage::Ranked);
                vec![part(calls, self.by_history(revision))]
            };
            self.queue.workload.price(revision, parts);
        }
    }

    fn by_history(&self, revision: RevisionId) -> Estimate {
        Estimate {
            time: (self.revisions[revision].history.expected()).unwrap_or(UNKNOWN),
            share: 1.0,
        }
    }

    fn need_for(&self, revision: RevisionId, estimate: Estimate) -> Need {
        let history = &self.revisions[revision].history;
        let work = estimate.cost(|| 1.0);
        let key = match self.config.strategy {
            Strategy::Fifo => 0,
            Strategy::Fc => work.saturating_mul(history.recent_calls(&self.window) + 1),
            _ => work,
        };
        Need {
            key,
            time: estimate.time,
            work,
            start: self.cold_start(revision),
        }
    }
}
