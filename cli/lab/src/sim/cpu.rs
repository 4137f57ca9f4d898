//! Works out when each sandbox's job ends on a node's cores.
//!
//! A job first spends its CPU time, sharing its core (or, unpinned, all cores) equally with the
//! others there. Then it waits out what is left of its duration. A paused job does neither.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use corelane_scheduler::{Placement, SandboxId};
use slotmap::SecondaryMap;

use super::shared_cores::SharedCores;
use super::time::{NEVER, Nanos};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub(super) duration: Nanos,
    pub(super) cpu: Nanos,
}

#[derive(Debug)]
pub(super) struct Cpu {
    now: Nanos,
    /// Breaks ties in favour of the job that began first.
    serial: u64,
    jobs: SecondaryMap<SandboxId, Job>,
    /// When jobs end their present phase. An entry counts only if its job still agrees.
    ends: BinaryHeap<Reverse<(Nanos, u64, SandboxId)>>,
    cores: Vec<Core>,
    unpinned: SharedCores,
}

#[derive(Debug)]
struct Job {
    serial: u64,
    cpu: Nanos,
    cpu_left: Nanos,
    wait_left: Nanos,
    /// The core on which it spends CPU time just now.
    core: Option<usize>,
    /// On a core, only the job that will be done first has one.
    end: Option<Nanos>,
}

#[derive(Clone, Debug, Default)]
struct Core {
    jobs: Vec<SandboxId>,
    /// When their `cpu_left` was right.
    updated: Nanos,
}

impl Cpu {
    pub(super) fn new(cores: usize) -> Self {
        Self {
            now: 0,
            serial: 0,
            jobs: SecondaryMap::new(),
            ends: BinaryHeap::new(),
            cores: vec![Core::default(); cores],
            unpinned: SharedCores::new(cores),
        }
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(super) fn begin(&mut self, sandbox: SandboxId, work: Work, placement: Placement) {
        self.serial += 1;
        let job = Job {
            serial: self.serial,
            cpu: work.cpu,
            cpu_left: work.cpu,
            wait_left: work.duration.saturating_sub(work.cpu),
            core: None,
            end: None,
        };
        self.jobs.insert(sandbox, job);
        self.resume(sandbox, placement, 0);
    }

    /// The job must be pinned.
    pub(super) fn pause(&mut self, sandbox: SandboxId) {
        let job = &mut self.jobs[sandbox];
        match (job.core.take(), job.end.take()) {
            (Some(core), _) => self.change(core, |jobs| jobs.retain(|&it| it != sandbox)),
            (None, Some(end)) => job.wait_left = end - self.now,
            (None, None) => {}
        }
    }

    /// Puts a job on a core, which takes `cost` of that core's time.
    pub(super) fn resume(&mut self, sandbox: SandboxId, placement: Placement, cost: Nanos) {
        self.pause(sandbox);
        let job = &mut self.jobs[sandbox];
        (job.cpu, job.cpu_left) = (
            job.cpu.saturating_add(cost),
            job.cpu_left.saturating_add(cost),
        );
        match placement {
            _ if job.cpu_left == 0 => self.wait(sandbox),
            Placement::Shared => self.unpinned.add(sandbox, job.cpu_left),
            Placement::Core(core) => {
                job.core = Some(core);
                self.change(core, |jobs| jobs.push(sandbox));
            }
        }
    }

    /// The CPU time that a pinned job has had.
    pub(super) fn used(&self, sandbox: SandboxId) -> Nanos {
        let job = &self.jobs[sandbox];
        let lately = job.core.map_or(0, |core| self.cores[core].each(self.now));
        job.cpu - job.cpu_left.saturating_sub(lately)
    }

    /// Runs until a job ends, and returns it; or, if none ends by then, until `limit`.
    pub(super) fn run_until(&mut self, limit: Nanos) -> Option<SandboxId> {
        loop {
            let pinned_end = self.next_end();
            let unpinned_end = self.now.saturating_add(self.unpinned.time_to_next());
            let end = pinned_end.min(unpinned_end);
            self.unpinned.advance(end.min(limit) - self.now);
            self.now = end.min(limit);
            if end > limit {
                return None;
            }
            let sandbox = if pinned_end <= unpinned_end {
                let Reverse((_, _, sandbox)) = self.ends.pop()?;
                self.pause(sandbox);
                sandbox
            } else {
                self.unpinned.pop()?
            };
            self.jobs[sandbox].cpu_left = 0;
            if self.jobs[sandbox].wait_left == 0 {
                self.jobs.remove(sandbox);
                return Some(sandbox);
            }
            self.wait(sandbox);
        }
    }

    /// When a job next ends, or turns from computing to waiting.
    pub(super) fn next_change(&mut self) -> Nanos {
        let unpinned_end = self.now.saturating_add(self.unpinned.time_to_next());
        self.next_end().min(unpinned_end)
    }

    fn next_end(&mut self) -> Nanos {
        while let Some(&Reverse((end, serial, sandbox))) = self.ends.peek() {
            let job = self.jobs.get(sandbox);
            if job.is_some_and(|job| (job.serial, job.end) == (serial, Some(end))) {
                return end;
            }
            self.ends.pop();
        }
        NEVER
    }

    fn wait(&mut self, sandbox: SandboxId) {
        self.end_in(sandbox, self.jobs[sandbox].wait_left);
    }

    fn end_in(&mut self, sandbox: SandboxId, time: Nanos) {
        let (job, end) = (&mut self.jobs[sandbox], self.now.saturating_add(time));
        job.end = Some(end);
        self.ends.push(Reverse((end, job.serial, sandbox)));
    }

    /// Changes who is on a core.
    fn change(&mut self, core: usize, change: impl FnOnce(&mut Vec<SandboxId>)) {
        let core = &mut self.cores[core];
        for &sandbox in &core.jobs {
            let job = &mut self.jobs[sandbox];
            (job.cpu_left, job.end) = (job.cpu_left.saturating_sub(core.each(self.now)), None);
        }
        core.updated = self.now;
        change(&mut core.jobs);
        let count = core.jobs.len() as Nanos;
        if let Some(&first) = core.jobs.iter().min_by_key(|&&it| self.jobs[it].cpu_left) {
            self.end_in(first, self.jobs[first].cpu_left.saturating_mul(count));
        }
    }
}

impl Core {
    /// The CPU time that each of its jobs has had since `updated`.
    fn each(&self, now: Nanos) -> Nanos {
        match self.jobs.len() {
            0 | 1 => now - self.updated,
            count => (now - self.updated) / count as Nanos,
        }
    }
}
