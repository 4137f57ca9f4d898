//! Lets a slow start use the cores that no call wants. A JVM's compilers are half of its start.

use std::{sync::Arc, time::Duration};

use corelane_sandbox::State;
use corelane_scheduler::{Placement, Scheduler};

use super::{cgroup_writer::CgroupWrites, cpus::Cpus, runtime::Sandbox};

/// By then a runtime has sized its thread pools, for the one core that its calls will have.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// A sandbox that is starting on a core.
pub(super) struct Borrower<S> {
    sandbox: Arc<S>,
    since: Duration,
    home: usize,
    borrowed: Vec<usize>,
}

impl<S: Sandbox> Borrower<S> {
    pub(super) fn new(now: Duration, sandbox: Arc<S>, home: usize) -> Self {
        Self {
            sandbox,
            since: now,
            home,
            borrowed: Vec::new(),
        }
    }

    pub(super) fn borrow_idle_cores(
        &mut self,
        now: Duration,
        scheduler: &Scheduler,
        cpus: &Cpus,
        writes: &mut CgroupWrites<S>,
    ) {
        if now - self.since >= SETTLING_TIME {
            let idle = (0..cpus.count()).filter(|&it| scheduler.is_core_idle(it));
            self.set_borrowed(idle.collect(), cpus, writes);
        }
    }

    pub(super) fn return_wanted_cores(
        &mut self,
        scheduler: &Scheduler,
        cpus: &Cpus,
        writes: &mut CgroupWrites<S>,
    ) {
        let borrowed = self.borrowed.iter().copied();
        let kept = borrowed.filter(|&it| scheduler.is_core_idle(it));
        self.set_borrowed(kept.collect(), cpus, writes);
    }

    fn set_borrowed(&mut self, cores: Vec<usize>, cpus: &Cpus, writes: &mut CgroupWrites<S>) {
        if self.borrowed != cores {
            let all = cores.iter().chain([&self.home]);
            let all = all.filter_map(|&it| cpus.core(Placement::Core(it)));
            writes.want(&self.sandbox, State::Running(all.collect()));
            self.borrowed = cores;
        }
    }
}
