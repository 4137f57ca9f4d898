//! What a call is expected to take, and where the strategy would put it.

use corelane_model::Strategy;

use crate::adaptive::profile::{Estimate, Kind};
use crate::queue::Stage;
use crate::scheduler::Scheduler;
use crate::spill::forecast::Need;
use crate::{Nanos, Request, RevisionId, SECOND};

/// Stands in for a function none of whose calls has finished.
const UNKNOWN: Nanos = SECOND;

impl Scheduler {
    pub(crate) fn need(&self, function: RevisionId, request: &Request) -> Option<Need> {
        (self.is_active(function)).then(|| self.need_of(function, Kind::of(request)))
    }

    /// Goes by a peer's `time` and `start` where this node knows no better.
    pub(crate) fn need_by_hearsay(
        &self,
        function: RevisionId,
        request: &Request,
        time: Nanos,
        start: Nanos,
    ) -> Option<Need> {
        let mut need = self.need(function, request)?;
        // Under `Shared` each node's times are stretched by its own load, so they do not compare.
        let knows = self.functions[function].history.expected().is_some();
        if time > 0 && !(knows && self.config.strategy.pins()) {
            need = self.need_for(function, Estimate { time, share: 1.0 });
        }
        if start > 0 && self.pool.stock(function).cold_start.is_none() {
            need.start = start;
        }
        Some(need)
    }

    pub(super) fn need_of(&self, function: RevisionId, kind: Kind) -> Need {
        let estimate = if self.is_adaptive() {
            self.queue.backlog.known(function).foresee(kind)
        } else {
            self.by_history(function)
        };
        self.need_for(function, estimate)
    }

    /// Brings the ledger up to date.
    pub(super) fn price_queue(&mut self) {
        while let Some(function) = self.queue.ledger.pop_changed() {
            let part = |calls, estimate| (calls as u64, self.need_for(function, estimate));
            let parts = if self.is_adaptive() {
                let profile = self.queue.backlog.known(function);
                let classes = profile.classes.iter().filter(|it| it.line.len() > 0);
                let parts = classes.map(|it| part(it.line.len(), profile.estimate(it)));
                parts.collect()
            } else {
                let calls = self.queue.count(function, Stage::Ranked);
                vec![part(calls, self.by_history(function))]
            };
            self.queue.ledger.price(function, parts);
        }
    }

    fn by_history(&self, function: RevisionId) -> Estimate {
        Estimate {
            time: (self.functions[function].history.expected()).unwrap_or(UNKNOWN),
            share: 1.0,
        }
    }

    fn need_for(&self, function: RevisionId, estimate: Estimate) -> Need {
        let history = &self.functions[function].history;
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
            start: self.cold_start(function),
        }
    }
}
