//! What calls ask of the node at one moment and what it has, for its metrics.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{Node, state::State, tally::Tally};
use crate::observe::metrics::{Metrics, Series};

pub(crate) struct Demand {
    pub(crate) queued_work: Duration,
    pub(crate) unmet_memory: u64,
    pub(crate) waiting_calls: usize,
    pub(crate) busy_cores: usize,
    pub(crate) cores: usize,
    pub(crate) memory_pool: u64,
    pub(crate) used_memory: u64,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) tally: Tally,
}

#[derive(Default)]
pub(crate) struct Sandboxes {
    pub(crate) starting: usize,
    pub(crate) idle: usize,
    pub(crate) running: usize,
    pub(crate) paused: usize,
}

impl Node {
    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    pub(crate) fn named_series(&self) -> Vec<Arc<Series>> {
        self.0.state.lock().series.all()
    }

    pub(crate) fn demand(&self) -> Demand {
        self.update(|state| Demand {
            queued_work: state.scheduler.queued_work(),
            unmet_memory: state.scheduler.unmet_memory(),
            waiting_calls: state.waiters.len(),
            busy_cores: state.scheduler.busy_cores(),
            cores: state.cpus.count(),
            memory_pool: state.memory_pool(),
            used_memory: state.scheduler.memory_used(),
            sandboxes: state.count_sandboxes(),
            tally: state.tally,
        })
    }
}

impl State {
    fn count_sandboxes(&self) -> Sandboxes {
        let busy: HashSet<_> = self.begun.values().map(|call| call.sandbox).collect();
        let mut counts = Sandboxes::default();
        for (id, slot) in &self.sandboxes {
            match slot.placement {
                _ if slot.instance.is_none() => counts.starting += 1,
                _ if !busy.contains(&id) => counts.idle += 1,
                Some(_) => counts.running += 1,
                None => counts.paused += 1,
            }
        }
        counts
    }
}
