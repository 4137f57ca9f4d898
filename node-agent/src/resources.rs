use std::time::Duration;

use anyhow::Context;
use corelane_model::NodePolicy;
use corelane_sandbox::{CgroupParent, CpuSet};
use tokio::sync::watch;

use crate::pod::{self, Cores, Pod};

/// The part of the machine that functions get.
#[derive(Clone)]
pub struct Resources {
    cgroup_parent: CgroupParent,
    cores: watch::Receiver<Cores>,
    default_pool: u64,
    max_pool: u64,
    /// What queued calls may hold even beside the largest pool.
    queue_reserve: u64,
    /// How long readiness waits for `minWarm` sandboxes.
    max_warm_up: Duration,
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
        let memory = pod::machine_memory().ok_or(pod::Error::MachineMemory)?;
        Ok(Self::fixed(cpus.physical_first(), memory / 2))
    }

    /// These CPUs, whether or not the machine has them, and this pool unless the policy sets one.
    pub fn fixed(cpus: Vec<u32>, default_pool: u64) -> Self {
        let exclusive = false;
        Self {
            cgroup_parent: CgroupParent::Private,
            cores: watch::channel(Cores { cpus, exclusive }).1,
            default_pool,
            max_pool: u64::MAX,
            queue_reserve: 0,
            max_warm_up: Duration::MAX,
        }
    }

    pub(crate) fn cgroup_parent(&self) -> &CgroupParent {
        &self.cgroup_parent
    }

    pub(crate) fn cores(&self) -> &watch::Receiver<Cores> {
        &self.cores
    }

    pub(crate) fn max_warm_up(&self) -> Duration {
        self.max_warm_up
    }

    pub(crate) fn memory_pool(&self, policy: &NodePolicy) -> u64 {
        let wanted = policy.memory_pool.unwrap_or(self.default_pool);
        wanted.min(self.max_pool)
    }

    /// The queue must fit beside the pool, or a burst would meet the OOM killer and not a 429.
    pub(crate) fn max_queued_bytes(&self, policy: &NodePolicy) -> u64 {
        let unused = self.max_pool - self.memory_pool(policy);
        let room = (unused / 2).saturating_add(self.queue_reserve);
        policy.max_bytes.min(room)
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
