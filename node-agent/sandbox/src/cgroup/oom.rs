//! Learning that the kernel killed a process at the memory limit.

use std::{fs, fs::File, io, os::fd::AsRawFd, time::Duration};

use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::io::{Interest, unix::AsyncFd};

use super::{Cgroup, Version, read_counter};
use crate::reactor;

pub(crate) enum OomWatch {
    V1 {
        counters: File,
        /// Newer kernels can be built without it.
        events: Option<AsyncFd<File>>,
    },
    V2(AsyncFd<File>),
}

impl OomWatch {
    pub(crate) fn open(cgroup: &Cgroup) -> io::Result<Self> {
        let counters = File::open(cgroup.file("memory.oom_control", "memory.events"))?;
        match Version::of_host() {
            Version::V1 => Ok(Self::V1 {
                events: subscribe(cgroup, &counters).ok(),
                counters,
            }),
            Version::V2 => reactor::register(counters, Interest::PRIORITY).map(Self::V2),
        }
    }

    /// Fails once the cgroup is gone.
    pub(crate) fn has_killed(&self) -> io::Result<bool> {
        let counters = match self {
            Self::V1 { counters, .. } => counters,
            Self::V2(counters) => counters.get_ref(),
        };
        Ok(read_counter(counters, Some("oom_kill"))? > 0)
    }

    /// Returns once any process in the sandbox has been killed, and else never.
    pub(crate) async fn killed(&self) {
        if self.wait_for_kill().await.is_err() {
            std::future::pending().await
        }
    }

    async fn wait_for_kill(&self) -> io::Result<()> {
        while !self.has_killed()? {
            match self {
                Self::V2(counters) => counters.ready(Interest::PRIORITY).await?.clear_ready(),
                Self::V1 { events, .. } => {
                    let events = events.as_ref().ok_or(io::ErrorKind::Unsupported)?;
                    events.readable().await?.clear_ready();
                    // The event comes before the kill, which may be in another cgroup.
                    for doubling in 0..12 {
                        if self.has_killed()? {
                            break;
                        }
                        tokio::time::sleep(Duration::from_millis(1 << doubling)).await;
                    }
                }
            }
        }
        Ok(())
    }
}

/// On cgroup v2 the parent counts its children's kills, and outlives them.
pub(crate) struct ParentKills(Option<(Cgroup, u64)>);

impl ParentKills {
    pub(crate) fn from_now(cgroup: &Cgroup) -> Self {
        let parent = cgroup.parent();
        Self(parent.and_then(|parent| Self::count(&parent).map(|count| (parent, count))))
    }

    /// Whether it is certain that nothing below the parent was killed since.
    pub(crate) fn are_none(&self) -> bool {
        let unchanged = |(parent, before): &(Cgroup, u64)| Self::count(parent) == Some(*before);
        self.0.as_ref().is_some_and(unchanged)
    }

    fn count(parent: &Cgroup) -> Option<u64> {
        let counters = File::open(parent.dir("memory").join("memory.events")).ok()?;
        read_counter(&counters, Some("oom_kill")).ok()
    }
}

fn subscribe(cgroup: &Cgroup, counters: &File) -> io::Result<AsyncFd<File>> {
    let events = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let subscription = format!("{} {}", events.as_raw_fd(), counters.as_raw_fd());
    fs::write(
        cgroup.dir("memory").join("cgroup.event_control"),
        subscription,
    )?;
    reactor::register(events, Interest::READABLE)
}
