//! What calls ask of the node at one moment, and what it has.

use std::time::Duration;

use super::Node;

pub(crate) struct Demand {
    pub(crate) queued_work: Duration,
    pub(crate) unmet_memory: u64,
    pub(crate) waiting_calls: usize,
    pub(crate) busy_cores: usize,
    pub(crate) cores: usize,
    pub(crate) memory_pool: u64,
}

impl Node {
    pub(crate) fn demand(&self) -> Demand {
        self.update(|state| Demand {
            queued_work: state.scheduler.queued_work(),
            unmet_memory: state.scheduler.unmet_memory(),
            waiting_calls: state.waiters.len(),
            busy_cores: state.scheduler.busy_cores(),
            cores: state.cpus.count(),
            memory_pool: state.memory_pool(),
        })
    }
}
