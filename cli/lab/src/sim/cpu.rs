//! Works out when each job ends on a node's cores.
//!
//! A pinned job takes its duration. Any other first spends its CPU time, sharing the cores equally
//! with the rest (and never using more than one), then waits out what is left of its duration.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use corelane_scheduler::Placement;

use super::{NEVER, Nanos};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub(super) duration: Nanos,
    pub(super) cpu: Nanos,
}

#[derive(Debug)]
pub(super) struct Cpu<J> {
    cores: usize,
    now: Nanos,
    /// Breaks ties in favour of the job that began first.
    serial: u64,
    /// Jobs whose end is known, by that end.
    timed: BinaryHeap<Reverse<(Nanos, u64, J)>>,
    /// The CPU time that a job would have had if it had shared since the cores were last idle.
    /// All gain it alike, so no job needs an update when another comes or goes.
    service: f64,
    /// By the `service` that ends their CPU time, with the wait that follows. Positive floats sort
    /// as their bits do.
    sharing: BinaryHeap<Reverse<(u64, u64, Nanos, J)>>,
}

impl<J: Ord + Copy> Cpu<J> {
    pub(super) fn new(cores: usize) -> Self {
        Self {
            cores,
            now: 0,
            serial: 0,
            timed: BinaryHeap::new(),
            service: 0.0,
            sharing: BinaryHeap::new(),
        }
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    pub(super) fn is_idle(&self) -> bool {
        self.timed.is_empty() && self.sharing.is_empty()
    }

    pub(super) fn begin(&mut self, job: J, work: Work, placement: Placement) {
        self.serial += 1;
        if placement == Placement::Shared && work.cpu > 0 {
            let done = (self.service + work.cpu as f64).to_bits();
            let wait = work.duration.saturating_sub(work.cpu);
            self.sharing.push(Reverse((done, self.serial, wait, job)));
        } else {
            let end = self.now.saturating_add(work.duration);
            self.timed.push(Reverse((end, self.serial, job)));
        }
    }

    /// Runs until a job ends, and returns it; or, if none ends by then, until `limit`.
    pub(super) fn run_until(&mut self, limit: Nanos) -> Option<J> {
        loop {
            let timed_end = self.timed.peek().map_or(NEVER, |Reverse(job)| job.0);
            let shared_end = self.next_shared_end();
            let end = timed_end.min(shared_end);
            self.advance(end.min(limit));
            if end > limit {
                return None;
            }
            if timed_end <= shared_end {
                return self.timed.pop().map(|Reverse(job)| job.2);
            }
            let Reverse((_, serial, wait, job)) = self.sharing.pop()?;
            if self.sharing.is_empty() {
                self.service = 0.0;
            }
            if wait == 0 {
                return Some(job);
            }
            let end = self.now.saturating_add(wait);
            self.timed.push(Reverse((end, serial, job)));
        }
    }

    fn next_shared_end(&self) -> Nanos {
        self.sharing.peek().map_or(NEVER, |Reverse(job)| {
            let left = (f64::from_bits(job.0) - self.service) * self.slowdown();
            self.now.saturating_add((left + 0.5) as Nanos)
        })
    }

    fn advance(&mut self, to: Nanos) {
        if !self.sharing.is_empty() {
            self.service += (to - self.now) as f64 / self.slowdown();
        }
        self.now = to;
    }

    fn slowdown(&self) -> f64 {
        self.sharing.len().max(self.cores) as f64 / self.cores as f64
    }
}
