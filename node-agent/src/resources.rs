use std::time::Duration;

use anyhow::Context;
use corelane_sandbox::{CgroupParent, CpuSet};
use tokio::sync::watch;

use crate::pod::{self, Cores, Pod};

/// The part of the machine that functions get.
#[derive(Clone)]
pub struct Resources {
    pub(crate) cgroup_parent: CgroupParent,
    pub(crate) cores: watch::Receiver<Cores>,
    pub(crate) default_pool: u64,
    pub(crate) max_pool: u64,
    /// What queued calls may hold even beside the largest pool.
    pub(crate) queue_reserve: u64,
    /// How long readiness waits for `minWarm` sandboxes.
    pub(crate) max_warm_up: Duration,
}

impl Resources {
    /// The given CPUs, or all that we may use, and by default half of the memory.
    pub fn standalone(cpus: Option<CpuSet>) -> anyhow::Result<Self> {
        let allowed = CpuSet::allowed().context("cannot read which CPUs we may use")?;
        let cpus = cpus.unwrap_or(allowed);
        // The node itself may be confined to other CPUs than its functions.
        let online = CpuSet::online()?;
        if let Some(cpu) = cpus.iter().find(|&cpu| !online.contains(cpu)) {
            anyhow::bail!("--cores names CPU {cpu}, but this machine has only {online}");
        }
        let cores = Cores {
            cpus: cpus.physical_first(),
            exclusive: false,
        };
        Ok(Self {
            cgroup_parent: CgroupParent::Private,
            cores: watch::channel(cores).1,
            default_pool: pod::machine_memory().ok_or(pod::Error::MachineMemory)? / 2,
            max_pool: u64::MAX,
            queue_reserve: 0,
            max_warm_up: Duration::MAX,
        })
    }
}

impl From<Pod> for Resources {
    fn from(pod: Pod) -> Self {
        Self {
            cgroup_parent: pod.cgroup_parent,
            cores: pod.cores,
            default_pool: pod.spare_memory,
            max_pool: pod.spare_memory,
            // Half of what the pod keeps back from the pool, and room for the largest payload.
            queue_reserve: (pod.spare_memory / 6).clamp(40 << 20, 384 << 20),
            // An unready agent is out of the Service, for every namespace.
            max_warm_up: Duration::from_secs(30),
        }
    }
}
