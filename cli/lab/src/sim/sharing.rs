//! Jobs that share all cores equally, none using more than one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use corelane_scheduler::SandboxId;

use super::{NEVER, Nanos};

#[derive(Debug)]
pub(super) struct Sharing {
    cores: usize,
    /// The CPU time that a job would have had if it had shared since the cores were last idle.
    /// All gain it alike, so no job needs an update when another comes or goes.
    service: f64,
    /// By the `service` that ends them. Positive floats sort as their bits do.
    jobs: BinaryHeap<Reverse<(u64, u64, SandboxId)>>,
}

impl Sharing {
    pub(super) fn new(cores: usize) -> Self {
        Self {
            cores,
            service: 0.0,
            jobs: BinaryHeap::new(),
        }
    }

    pub(super) fn add(&mut self, sandbox: SandboxId, serial: u64, cpu: Nanos) {
        let done = (self.service + cpu as f64).to_bits();
        self.jobs.push(Reverse((done, serial, sandbox)));
    }

    pub(super) fn time_to_next(&self) -> Nanos {
        self.jobs.peek().map_or(NEVER, |Reverse(job)| {
            ((f64::from_bits(job.0) - self.service) * self.slowdown() + 0.5) as Nanos
        })
    }

    pub(super) fn advance(&mut self, time: Nanos) {
        if !self.jobs.is_empty() {
            self.service += time as f64 / self.slowdown();
        }
    }

    pub(super) fn pop(&mut self) -> Option<SandboxId> {
        let Reverse((_, _, sandbox)) = self.jobs.pop()?;
        if self.jobs.is_empty() {
            self.service = 0.0;
        }
        Some(sandbox)
    }

    fn slowdown(&self) -> f64 {
        self.jobs.len().max(self.cores) as f64 / self.cores as f64
    }
}
