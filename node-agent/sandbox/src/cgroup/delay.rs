//! How long a cgroup's threads have been ready to run, and had no CPU.

use std::{fs, io, path::Path, time::Duration};

use super::{Cgroup, ROOT, Version};

/// Each costs a file to read, and a function may have any number.
const MOST_THREADS: usize = 64;

/// Only differences between two readings mean anything.
pub(crate) fn cpu_delay(cgroup: &Cgroup) -> io::Result<Duration> {
    stall(cgroup).map_or_else(|| delay_of_threads(cgroup), Ok)
}

/// The time in which it wanted a CPU and none of it ran, if the kernel tracks pressure.
fn stall(cgroup: &Cgroup) -> Option<Duration> {
    let unified = match Version::of_host() {
        Version::V1 => cgroup.within(&Path::new(ROOT).join("unified")),
        Version::V2 => cgroup.within(Path::new(ROOT)),
    };
    full_stall(&fs::read_to_string(unified.join("cpu.pressure")).ok()?)
}

/// This misses threads that have ended, and counts the time that they wait for each other.
fn delay_of_threads(cgroup: &Cgroup) -> io::Result<Duration> {
    let list = match Version::of_host() {
        Version::V1 => "tasks",
        Version::V2 => "cgroup.threads",
    };
    let threads = fs::read_to_string(cgroup.dir("freezer").join(list))?;
    let delay = |id| run_delay(&fs::read_to_string(format!("/proc/{id}/schedstat")).ok()?);
    Ok(threads.lines().take(MOST_THREADS).filter_map(delay).sum())
}

/// Linux has the line `full` since 5.13.
fn full_stall(pressure: &str) -> Option<Duration> {
    let full = pressure.lines().find(|line| line.starts_with("full "))?;
    let (_, total) = full.rsplit_once(" total=")?;
    total.parse().ok().map(Duration::from_micros)
}

fn run_delay(schedstat: &str) -> Option<Duration> {
    let delay = schedstat.split(' ').nth(1)?;
    delay.parse().ok().map(Duration::from_nanos)
}

#[cfg(test)]
mod tests;
