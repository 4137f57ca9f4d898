//! Jobs that share all cores equally, none using more than one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use corelane_scheduler::SandboxId;
use slotmap::{Key, KeyData};

use super::time::{NEVER, Nanos};

#[derive(Debug)]
pub(super) struct SharedCores {
    cores: usize,
    /// The CPU time that a job would have had if it had shared since the cores were last idle.
    /// All gain it alike, so no job needs an update when another comes or goes.
    service: f64,
    /// The `service` that ends each, and then its sandbox, in one number that is quick to compare.
    /// Positive floats sort as their bits do.
    jobs: BinaryHeap<Reverse<u128>>,
}

impl SharedCores {
    pub(super) fn new(cores: usize) -> Self {
        Self {
            cores,
            service: 0.0,
            jobs: BinaryHeap::new(),
        }
    }

    pub(super) fn add(&mut self, sandbox: SandboxId, cpu: Nanos) {
        let done = (self.service + cpu as f64).to_bits();
        let job = u128::from(done) << 64 | u128::from(sandbox.data().as_ffi());
        self.jobs.push(Reverse(job));
    }

    pub(super) fn time_to_next(&self) -> Nanos {
        self.jobs.peek().map_or(NEVER, |Reverse(job)| {
            ((f64::from_bits((job >> 64) as u64) - self.service) * self.slowdown() + 0.5) as Nanos
        })
    }

    pub(super) fn advance(&mut self, time: Nanos) {
        if !self.jobs.is_empty() {
            self.service += time as f64 / self.slowdown();
        }
    }

    pub(super) fn pop(&mut self) -> Option<SandboxId> {
        let Reverse(job) = self.jobs.pop()?;
        if self.jobs.is_empty() {
            self.service = 0.0;
        }
        Some(KeyData::from_ffi(job as u64).into())
    }

    fn slowdown(&self) -> f64 {
        self.jobs.len().max(self.cores) as f64 / self.cores as f64
    }
}
