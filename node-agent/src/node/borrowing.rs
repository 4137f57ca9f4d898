//! Lets a slow start use the cores that no call wants. A JVM's compilers are half of its start.

use std::{sync::Arc, time::Duration};

use corelane_sandbox::{CpuSet, Sandbox, State as SandboxState};
use corelane_scheduler::{Placement, SandboxId};

use super::state::State;

/// By then a runtime has sized its thread pools, for the one core that its calls will have.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// A sandbox that is starting on a core.
pub(super) struct Borrower {
    id: SandboxId,
    sandbox: Arc<Sandbox>,
    since: Duration,
    home: usize,
    borrowed: Vec<usize>,
}

impl State {
    pub(super) fn watch_start(&mut self, id: SandboxId, sandbox: &Arc<Sandbox>) {
        if let Some(Placement::Core(home)) = self.sandboxes[id].placement {
            self.borrowers.push(Borrower {
                id,
                sandbox: sandbox.clone(),
                since: self.now,
                home,
                borrowed: Vec::new(),
            });
        }
    }

    /// Only now and then, so that a stream of short calls does not move a start to and fro.
    pub(super) fn lend_idle_cores(&mut self) {
        let idle: Vec<_> = (0..self.cpus.count())
            .filter(|&it| self.scheduler.is_core_idle(it))
            .collect();
        for index in 0..self.borrowers.len() {
            if self.now - self.borrowers[index].since >= SETTLING_TIME {
                self.set_borrowed(index, idle.clone());
            }
        }
    }

    /// After every event. A sandbox that is ready has been put back on one core already.
    pub(super) fn reclaim_cores(&mut self) {
        let is_starting = |id| {
            self.sandboxes
                .get(id)
                .is_some_and(|it| it.instance.is_none())
        };
        self.borrowers.retain(|it| is_starting(it.id));
        for index in 0..self.borrowers.len() {
            let borrowed = self.borrowers[index].borrowed.iter().copied();
            let kept = borrowed.filter(|&it| self.scheduler.is_core_idle(it));
            self.set_borrowed(index, kept.collect());
        }
    }

    fn set_borrowed(&mut self, index: usize, cores: Vec<usize>) {
        let borrower = &mut self.borrowers[index];
        if borrower.borrowed != cores {
            let all = cores.iter().chain([&borrower.home]);
            let cpus: CpuSet = all
                .filter_map(|&it| self.cpus.core(Placement::Core(it)))
                .collect();
            self.writes
                .want(&borrower.sandbox, SandboxState::Running(cpus));
            borrower.borrowed = cores;
        }
    }
}
