//! What the node lacks, for autoscalers and balancers.

use std::time::Duration;

use crate::Nanos;
use crate::scheduler::Scheduler;

impl Scheduler {
    /// The cores that a call or a start holds.
    pub fn busy_cores(&self) -> usize {
        let held = if self.is_adaptive() {
            self.adaptive.seats.taken()
        } else {
            self.queue.workload.begun_calls()
        };
        held.min(self.config.cores)
    }

    /// The core time that is expected to be needed by the calls that are queued, paused or, under
    /// `Shared`, beyond one for each core. Calls that wait for an image are left out.
    pub fn queued_work(&mut self) -> Duration {
        self.price_queue();
        let workload = &self.queue.workload;
        let mut work: u128 = workload.piles.iter().map(|pile| pile.work).sum();
        if self.is_adaptive() {
            let unseated = self.adaptive.unseated.iter();
            let left = unseated.map(|&(_, it)| self.adaptive.jobs[it].left_at(self.now));
            work += left.map(u128::from).sum::<u128>();
        } else {
            let beyond = workload.begun().skip(self.config.cores);
            let left = beyond.map(|call| self.begun(call).left);
            work += left.map(u128::from).sum::<u128>();
        }
        Duration::from_nanos(work.try_into().unwrap_or(Nanos::MAX))
    }

    /// The bytes that the pool lacks for the sandboxes that queued calls have the cores to use.
    pub fn unmet_memory(&mut self) -> u64 {
        let mut room = match self.config.cores - self.busy_cores() {
            _ if !self.config.strategy.pins() => u64::MAX,
            // A short call can take the core of a long one.
            0 if self.is_adaptive() => 1,
            free => free as u64,
        };
        let mut wanted = 0;
        for (revision, calls) in self.queue.workload.lines() {
            let own_pool = self.pool.of(revision);
            let more = calls.saturating_sub(own_pool.idle() as u64).min(room);
            room -= more;
            wanted += u128::from(more) * u128::from(own_pool.spec.memory);
        }
        let memory = self.pool.memory();
        let free =
            u128::from(self.config.memory_pool).saturating_sub(memory.committed - memory.idle);
        wanted.saturating_sub(free).try_into().unwrap_or(u64::MAX)
    }
}
