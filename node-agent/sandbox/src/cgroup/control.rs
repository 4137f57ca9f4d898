//! Pinning, freezing and throttling one sandbox.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Cgroup, Version, freezer_value, quota_value, read_counter};
use crate::CpuSet;

/// The shortest silence for which a supervisor gives up on a worker.
pub(crate) const LONG_FREEZE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Running(CpuSet),
    Frozen,
    /// Held to a small part of the CPU that it last ran on.
    Throttled,
}

/// The desired state is recorded at once and written later, so whichever writer
/// comes last leaves the latest in the kernel.
pub(crate) struct Control {
    /// Never held across a system call.
    desired: Mutex<Desired>,
    kernel: Mutex<Kernel>,
    cpu_usage: File,
    pub(crate) has_quota: bool,
}

struct Desired {
    cpus: CpuSet,
    pace: Pace,
    /// Once ending, it is never held back again: frozen on cgroup v1, it could not die.
    ending: bool,
    settled: bool,
    /// Whether it may still be on other CPUs.
    moving: bool,
    /// The start of its first freeze since anybody asked.
    frozen_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Full,
    Throttled,
    Frozen,
}

struct Kernel {
    cpuset: File,
    freezer: File,
    /// It is written only between calls that are far apart, so it is not kept open.
    quota: PathBuf,
    /// `None` when somebody else may have written it.
    cpus: Option<CpuSet>,
    frozen: bool,
    throttled: bool,
}

impl Control {
    pub(crate) fn open(cgroup: &Cgroup, cpus: CpuSet) -> io::Result<Self> {
        let writable = |path| File::options().write(true).open(path);
        Ok(Self::new(
            writable(cgroup.cpuset_file())?,
            writable(cgroup.freezer_file())?,
            cgroup.quota_file(),
            File::open(cgroup.file("cpuacct.usage", "cpu.stat"))?,
            cpus,
        ))
    }

    fn new(cpuset: File, freezer: File, quota: PathBuf, cpu_usage: File, cpus: CpuSet) -> Self {
        Self {
            has_quota: quota.exists(),
            kernel: Mutex::new(Kernel {
                cpuset,
                freezer,
                quota,
                cpus: Some(cpus.clone()),
                frozen: false,
                throttled: false,
            }),
            desired: Mutex::new(Desired {
                cpus,
                pace: Pace::Full,
                ending: false,
                settled: true,
                moving: false,
                frozen_since: None,
            }),
            cpu_usage,
        }
    }

    /// Says whether the kernel has yet to hear of it.
    pub(crate) fn want(&self, state: State) -> bool {
        let mut desired = self.desired.lock();
        match state {
            _ if desired.ending => {}
            State::Running(cpus) if desired.pace != Pace::Full || desired.cpus != cpus => {
                desired.moving |= desired.cpus != cpus;
                (desired.cpus, desired.pace, desired.settled) = (cpus, Pace::Full, false);
            }
            State::Frozen if desired.pace != Pace::Frozen => {
                (desired.pace, desired.settled) = (Pace::Frozen, false);
                desired.frozen_since.get_or_insert_with(Instant::now);
            }
            State::Throttled if desired.pace != Pace::Throttled => {
                (desired.pace, desired.settled) = (Pace::Throttled, false);
                // It has time to catch up before its next call.
                (desired.frozen_since).take_if(|it| it.elapsed() < LONG_FREEZE);
            }
            _ => {}
        }
        !desired.settled
    }

    /// Wants it at full pace for good.
    pub(crate) fn want_ending(&self) {
        let mut desired = self.desired.lock();
        desired.settled &= desired.pace == Pace::Full;
        (desired.pace, desired.ending) = (Pace::Full, true);
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.desired.lock().settled
    }

    pub(crate) fn is_moving(&self) -> bool {
        self.desired.lock().moving
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.desired.lock().pace == Pace::Frozen
    }

    pub(crate) fn is_thawed(&self) -> bool {
        let desired = self.desired.lock();
        desired.settled && desired.pace == Pace::Full
    }

    /// How long ago it was first frozen, if it has been since the last time of asking.
    pub(crate) fn take_freeze(&self) -> Option<Duration> {
        Some(self.desired.lock().frozen_since.take()?.elapsed())
    }

    /// Writes the latest desired state. This blocks.
    pub(crate) fn settle(&self) -> io::Result<()> {
        let mut kernel = self.kernel.lock();
        let mut desired = self.desired.lock();
        loop {
            let (cpus, pace, ending) = (desired.cpus.clone(), desired.pace, desired.ending);
            drop(desired);
            // Pinned before it thaws, so that it never runs on its old core.
            let pinned = kernel.pin(&cpus);
            if !ending {
                pinned?;
            }
            kernel.set_pace(pace)?;
            desired = self.desired.lock();
            if desired.cpus == cpus && desired.pace == pace {
                (desired.settled, desired.moving) = (true, false);
                return Ok(());
            }
        }
    }

    /// Pins and throttles it again after somebody else wrote its limits. This blocks.
    pub(crate) fn restore(&self) -> io::Result<()> {
        let mut kernel = self.kernel.lock();
        kernel.cpus = None;
        kernel.throttle(false)?;
        drop(kernel);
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

    /// A kernel without CPU quotas cannot throttle, and freezes instead.
    fn set_pace(&mut self, pace: Pace) -> io::Result<()> {
        if pace == Pace::Throttled {
            let refused = self.throttle(true).inspect_err(|error| {
                tracing::debug!("cannot set a CPU quota: {error}");
            });
            return self.freeze(refused.is_err());
        }
        self.freeze(pace == Pace::Frozen)?;
        self.throttle(false)
    }

    fn throttle(&mut self, throttled: bool) -> io::Result<()> {
        if self.throttled != throttled {
            fs::write(&self.quota, quota_value(throttled))?;
            self.throttled = throttled;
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
