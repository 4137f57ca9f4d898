//! Turns the scheduler's core numbers into the machine's CPUs.

use corelane_sandbox::CpuSet;
use corelane_scheduler::Placement;

use crate::pod::Cores;

pub(crate) struct Cpus {
    cores: Cores,
    each: Vec<CpuSet>,
    all: CpuSet,
}

impl Cpus {
    pub(super) fn new(cores: Cores) -> Self {
        Self {
            each: cores.cpus.iter().copied().map(CpuSet::single).collect(),
            all: cores.cpus.iter().copied().collect(),
            cores,
        }
    }

    pub(crate) fn cores(&self) -> &Cores {
        &self.cores
    }

    pub(crate) fn count(&self) -> usize {
        self.each.len()
    }

    pub(crate) fn set(&self, placement: Placement) -> CpuSet {
        match placement {
            // A call on a core that was taken away finishes on one that remains.
            Placement::Core(index) => self.each[index % self.count()].clone(),
            Placement::Shared => self.all.clone(),
        }
    }

    /// The one CPU of a pinned sandbox.
    pub(crate) fn core(&self, placement: Placement) -> Option<u32> {
        match placement {
            Placement::Core(_) => self.set(placement).iter().next(),
            Placement::Shared => None,
        }
    }

    /// How many cores a sandbox runs on with others, if it has none to itself.
    pub(crate) fn shared(&self, placement: Placement) -> Option<usize> {
        (placement == Placement::Shared).then(|| self.count())
    }
}
