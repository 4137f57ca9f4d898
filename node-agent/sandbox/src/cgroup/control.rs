//! Pinning and freezing one sandbox.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Cgroup, Version, freezer_value, read_counter};
use crate::{CpuSet, State};

/// Wishes are recorded at once and written later, so whichever writer comes
/// last leaves the latest wish in the kernel.
pub(crate) struct Control {
    /// Never held across a system call.
    wish: Mutex<Wish>,
    kernel: Mutex<Kernel>,
    cpu_usage: File,
}

struct Wish {
    cpus: CpuSet,
    frozen: bool,
    /// Once ending, it is never frozen again: on cgroup v1 it could not die.
    ending: bool,
    settled: bool,
    /// The start of its first freeze since anybody asked.
    frozen_since: Option<Instant>,
}

struct Kernel {
    cpuset: File,
    freezer: File,
    /// `None` when somebody else may have written it.
    cpus: Option<CpuSet>,
    frozen: bool,
}

impl Control {
    pub(crate) fn open(cgroup: &Cgroup, cpus: CpuSet) -> io::Result<Self> {
        let writable = |path| File::options().write(true).open(path);
        Ok(Self::new(
            writable(cgroup.cpuset_file())?,
            writable(cgroup.freezer_file())?,
            File::open(cgroup.file("cpuacct.usage", "cpu.stat"))?,
            cpus,
        ))
    }

    fn new(cpuset: File, freezer: File, cpu_usage: File, cpus: CpuSet) -> Self {
        Self {
            kernel: Mutex::new(Kernel {
                cpuset,
                freezer,
                cpus: Some(cpus.clone()),
                frozen: false,
            }),
            wish: Mutex::new(Wish {
                cpus,
                frozen: false,
                ending: false,
                settled: true,
                frozen_since: None,
            }),
            cpu_usage,
        }
    }

    /// Says whether the kernel has yet to hear of it.
    pub(crate) fn want(&self, state: State) -> bool {
        let mut wish = self.wish.lock();
        match state {
            _ if wish.ending => {}
            State::Running(cpus) if wish.frozen || wish.cpus != cpus => {
                (wish.cpus, wish.frozen, wish.settled) = (cpus, false, false);
            }
            State::Frozen if !wish.frozen => {
                (wish.frozen, wish.settled) = (true, false);
                wish.frozen_since.get_or_insert_with(Instant::now);
            }
            _ => {}
        }
        !wish.settled
    }

    /// Wishes it thawed for good.
    pub(crate) fn want_ending(&self) {
        let mut wish = self.wish.lock();
        wish.settled &= !wish.frozen;
        (wish.frozen, wish.ending) = (false, true);
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.wish.lock().settled
    }

    pub(crate) fn is_thawed(&self) -> bool {
        let wish = self.wish.lock();
        wish.settled && !wish.frozen
    }

    /// How long ago it was first frozen, if it has been since the last time of asking.
    pub(crate) fn take_freeze(&self) -> Option<Duration> {
        Some(self.wish.lock().frozen_since.take()?.elapsed())
    }

    /// Writes the latest wish. This blocks.
    pub(crate) fn settle(&self) -> io::Result<()> {
        let mut kernel = self.kernel.lock();
        let mut wish = self.wish.lock();
        loop {
            let (cpus, frozen, ending) = (wish.cpus.clone(), wish.frozen, wish.ending);
            drop(wish);
            // Pinned before it thaws, so that it never runs on its old core.
            let pinned = kernel.pin(&cpus);
            if !ending {
                pinned?;
            }
            kernel.freeze(frozen)?;
            wish = self.wish.lock();
            if wish.cpus == cpus && wish.frozen == frozen {
                wish.settled = true;
                return Ok(());
            }
        }
    }

    /// Pins it again after somebody else wrote its cpuset. This blocks.
    pub(crate) fn restore(&self) -> io::Result<()> {
        self.kernel.lock().cpus = None;
        self.settle()
    }

    pub(crate) fn cpu_time(&self) -> io::Result<Duration> {
        match Version::of_host() {
            Version::V1 => read_counter(&self.cpu_usage, None).map(Duration::from_nanos),
            Version::V2 => {
                read_counter(&self.cpu_usage, Some("usage_usec")).map(Duration::from_micros)
            }
        }
    }
}

impl Kernel {
    fn pin(&mut self, cpus: &CpuSet) -> io::Result<()> {
        if self.cpus.as_ref() != Some(cpus) {
            self.cpuset.write_all_at(cpus.to_string().as_bytes(), 0)?;
            self.cpus = Some(cpus.clone());
        }
        Ok(())
    }

    fn freeze(&mut self, frozen: bool) -> io::Result<()> {
        if self.frozen != frozen {
            let value = freezer_value(frozen);
            self.freezer.write_all_at(value.as_bytes(), 0)?;
            self.frozen = frozen;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
