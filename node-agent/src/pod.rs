//! What the kubelet gave the agent's pod: its cgroup, cores and memory.

use std::{fs, io, num::NonZeroUsize, time::Duration};

use corelane_sandbox::{Cgroup, CgroupParent, CpuSet};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// The kubelet announces no change to a cpuset, so we look.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many polls to wait for the `hold` container, which starts after ours.
const HOLD_POLLS: usize = 30;
const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, clap::Args)]
pub struct PodArgs {
    /// How many cores run functions [default: all that the container may use]
    #[arg(long)]
    pub cores: Option<NonZeroUsize>,
    /// Run functions on the cores that the kubelet granted to this pod's `hold` container
    #[arg(long)]
    pub exclusive_cores: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot read the pod's {0}: {1}; the host's /sys/fs/cgroup must be mounted at that path"
    )]
    Cgroup(&'static str, io::Error),
    #[error(
        "the cgroup {0} is not in a pod: the agent must be a privileged container with hostPID; \
         outside Kubernetes, use `corelane serve`"
    )]
    NotInPod(String),
    #[error("cannot read the machine's memory size from /proc/meminfo")]
    MachineMemory,
}

pub struct Pod {
    pub cgroup_parent: CgroupParent,
    /// What sandboxes may use, in bytes.
    pub spare_memory: u64,
    pub cores: watch::Receiver<Cores>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cores {
    /// Distinct physical cores come first.
    pub cpus: Vec<u32>,
    /// Whether the kubelet keeps other pods off them.
    pub exclusive: bool,
}

impl Pod {
    pub async fn discover(args: &PodArgs) -> Result<Self, Error> {
        let own = Cgroup::of_this_process().map_err(|error| Error::Cgroup("cgroup", error))?;
        let pod = own.parent().filter(is_pod);
        let pod = pod.ok_or_else(|| Error::NotInPod(own.path().display().to_string()))?;
        let limit = pod
            .memory_limit()
            .map_err(|error| Error::Cgroup("memory limit", error))?;
        let spare_memory = spare_memory(limit, machine_memory().ok_or(Error::MachineMemory)?);

        let cgroup_parent = CgroupParent::Pod(pod.path().to_owned());
        let mut finder = CoreFinder {
            args: args.clone(),
            own,
            pod,
            holder: None,
        };
        let first = finder
            .first()
            .await
            .map_err(|error| Error::Cgroup("cpuset", error))?;
        let (sender, cores) = watch::channel(first);
        tokio::spawn(finder.follow(sender));
        Ok(Self {
            cgroup_parent,
            spare_memory,
            cores,
        })
    }
}

/// The second container: it only sleeps, so that its cores are free for functions.
pub async fn hold() -> io::Result<()> {
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
}

struct CoreFinder {
    args: PodArgs,
    own: Cgroup,
    pod: Cgroup,
    holder: Option<Cgroup>,
}

impl CoreFinder {
    async fn first(&mut self) -> io::Result<Cores> {
        for _ in 0..HOLD_POLLS {
            if !self.args.exclusive_cores || self.held().is_some() {
                break;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let cores = choose(&self.own.cpus()?, self.held(), self.args.cores);
        if self.args.exclusive_cores && !cores.exclusive {
            tracing::warn!(
                "the cores are shared for now: exclusive ones need the kubelet's static CPU \
                 manager, a Guaranteed pod and a running `hold` container"
            );
        }
        Ok(cores)
    }

    async fn follow(mut self, sender: watch::Sender<Cores>) {
        while !sender.is_closed() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let Ok(own) = self.own.cpus() else { continue };
            let held = self.held();
            // The kubelet keeps a container's cores for it while it restarts.
            if held.is_none() && sender.borrow().exclusive {
                continue;
            }
            let cores = choose(&own, held, self.args.cores);
            if *sender.borrow() != cores {
                tracing::info!(cpus = ?cores.cpus, cores.exclusive, "the function cores changed");
                sender.send_replace(cores);
            }
        }
    }

    /// The `hold` container's cpuset, while it runs.
    fn held(&mut self) -> Option<CpuSet> {
        if !self.args.exclusive_cores {
            return None;
        }
        let known = self.holder.take().filter(runs_hold);
        self.holder = known.or_else(|| self.pod.children().into_iter().find(runs_hold));
        self.holder.as_ref()?.cpus().ok()
    }
}

fn runs_hold(cgroup: &Cgroup) -> bool {
    let is_hold = |pid: &u32| {
        let command = fs::read(format!("/proc/{pid}/cmdline"));
        command.is_ok_and(|command| command.ends_with(b"corelane-agent\0hold\0"))
    };
    // A function can give itself any command line.
    !cgroup.is_sandbox()
        && cgroup
            .processes()
            .is_ok_and(|pids| pids.iter().any(is_hold))
}

/// The agent is in the node's shared pool, so held cores are exclusive exactly
/// when the agent may not use them.
fn choose(own: &CpuSet, held: Option<CpuSet>, count: Option<NonZeroUsize>) -> Cores {
    let granted = held.filter(|held| !held.iter().any(|cpu| own.contains(cpu)));
    let mut cpus = granted.as_ref().unwrap_or(own).physical_first();
    cpus.truncate(count.map_or(usize::MAX, NonZeroUsize::get));
    Cores {
        cpus,
        exclusive: granted.is_some(),
    }
}

/// The kubelet names it `pod<uid>`, or `kubepods-<class>-pod<uid>.slice` under systemd.
fn is_pod(cgroup: &Cgroup) -> bool {
    let name = cgroup
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    name.starts_with("pod") || name.contains("-pod")
}

/// The agent keeps a part of the pod's limit for itself and for queued payloads.
fn spare_memory(pod_limit: u64, machine: u64) -> u64 {
    if pod_limit >= machine {
        return machine / 2;
    }
    pod_limit.saturating_sub((pod_limit / 4).clamp(64 * MIB, 768 * MIB))
}

pub(crate) fn machine_memory() -> Option<u64> {
    let info = fs::read_to_string("/proc/meminfo").ok()?;
    let total = info
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests;
