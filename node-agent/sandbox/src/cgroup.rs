//! cgroup v1 and v2, as plain files.

pub(crate) mod control;
pub(crate) mod delay;
#[cfg(test)]
mod fuzz;
pub(crate) mod oom;
pub(crate) mod parent;
pub(crate) mod reaper;
pub(crate) mod rewrites;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::CpuSet;

pub(crate) const ROOT: &str = "/sys/fs/cgroup";

/// How the names of sandboxes, and so of their cgroups, begin.
pub(crate) const PREFIX: &str = "corelane";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

impl Version {
    pub(crate) fn of_host() -> Self {
        static UNIFIED: LazyLock<bool> =
            LazyLock::new(|| Path::new(ROOT).join("cgroup.controllers").exists());
        if *UNIFIED { Self::V2 } else { Self::V1 }
    }
}

/// A cgroup, by its path within the hierarchy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn of_this_process() -> io::Result<Self> {
        let listing = fs::read_to_string("/proc/self/cgroup")?;
        Self::from_listing(&listing, Version::of_host())
            .ok_or_else(|| io::Error::other("/proc/self/cgroup names no memory cgroup"))
    }

    fn from_listing(listing: &str, version: Version) -> Option<Self> {
        let wanted = if version == Version::V1 { "memory" } else { "" };
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let found = controllers.split(',').any(|name| name == wanted);
            found.then(|| Self::new(path))
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.parent().map(Self::new)
    }

    pub fn children(&self) -> Vec<Self> {
        subdirectories(&self.dir("freezer"))
            .filter_map(|dir| Some(Self(self.0.join(dir.file_name()?))))
            .collect()
    }

    pub fn is_sandbox(&self) -> bool {
        self.name().starts_with(PREFIX)
    }

    /// Its processes, by their numbers in our PID namespace.
    pub fn processes(&self) -> io::Result<Vec<u32>> {
        let listing = fs::read_to_string(self.dir("freezer").join("cgroup.procs"))?;
        let pids = listing.lines().filter_map(|pid| pid.parse().ok());
        // Those that we cannot see are listed as 0.
        Ok(pids.filter(|&pid| pid != 0).collect())
    }

    pub fn cpus(&self) -> io::Result<CpuSet> {
        CpuSet::read(self.file("cpuset.effective_cpus", "cpuset.cpus.effective"))
    }

    /// In bytes. No limit reads as more than any machine has.
    pub fn memory_limit(&self) -> io::Result<u64> {
        match fs::read_to_string(self.file("memory.limit_in_bytes", "memory.max"))?.trim() {
            "max" => Ok(u64::MAX),
            bytes => bytes.parse().map_err(io::Error::other),
        }
    }

    /// Version 2 counts the buffers of TCP sockets as memory. Version 1 counts them apart, and
    /// only for sockets that are made once they have a limit.
    pub(crate) fn limit_socket_buffers(&self, bytes: u64) -> io::Result<()> {
        let file = self.dir("memory").join("memory.kmem.tcp.limit_in_bytes");
        match file.exists() {
            true => fs::write(file, bytes.to_string()),
            false => Ok(()),
        }
    }

    /// Kills whatever is in it, even if frozen.
    pub(crate) fn kill(&self) {
        for pid in self.processes().unwrap_or_default() {
            let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
        }
        let _ = fs::write(self.freezer_file(), freezer_value(false));
    }

    fn name(&self) -> &str {
        let name = self.0.file_name().and_then(|name| name.to_str());
        name.unwrap_or_default()
    }

    fn freezer_file(&self) -> PathBuf {
        self.file("freezer.state", "cgroup.freeze")
    }

    fn quota_file(&self) -> PathBuf {
        self.file("cpu.cfs_quota_us", "cpu.max")
    }

    fn cpuset_file(&self) -> PathBuf {
        self.file("cpuset.cpus", "cpuset.cpus")
    }

    /// A control file, by its name in each version.
    fn file(&self, v1: &str, v2: &str) -> PathBuf {
        let (controller, _) = v1.split_once('.').unwrap_or_default();
        let name = match Version::of_host() {
            Version::V1 => v1,
            Version::V2 => v2,
        };
        self.dir(controller).join(name)
    }

    fn dir(&self, controller: &str) -> PathBuf {
        match Version::of_host() {
            Version::V1 => self.within(&Path::new(ROOT).join(controller)),
            Version::V2 => self.within(Path::new(ROOT)),
        }
    }

    /// Its directory in each hierarchy, whether or not it exists there.
    fn dirs(&self) -> Vec<PathBuf> {
        let hierarchies = match Version::of_host() {
            Version::V1 => subdirectories(Path::new(ROOT)).collect(),
            Version::V2 => vec![PathBuf::from(ROOT)],
        };
        let dirs = hierarchies.iter().map(|hierarchy| self.within(hierarchy));
        dirs.collect()
    }

    fn within(&self, hierarchy: &Path) -> PathBuf {
        hierarchy.join(self.0.strip_prefix("/").unwrap_or(&self.0))
    }
}

/// Whether a limit can be put on swap. A kernel may be booted without.
pub(crate) fn can_limit_swap() -> bool {
    let root = Path::new(ROOT);
    match Version::of_host() {
        Version::V1 => root.join("memory/memory.memsw.limit_in_bytes").exists(),
        // The root has neither file.
        Version::V2 => subdirectories(root)
            .filter(|dir| dir.join("memory.max").exists())
            .all(|dir| dir.join("memory.swap.max").exists()),
    }
}

fn freezer_value(frozen: bool) -> &'static str {
    match (Version::of_host(), frozen) {
        (Version::V1, true) => "FROZEN",
        (Version::V1, false) => "THAWED",
        (Version::V2, true) => "1",
        (Version::V2, false) => "0",
    }
}

/// Microseconds in each period of 100 ms. The kernel takes no less than this 1%.
fn quota_value(throttled: bool) -> &'static str {
    match (Version::of_host(), throttled) {
        (_, true) => "1000",
        (Version::V1, false) => "-1",
        (Version::V2, false) => "max",
    }
}

fn subdirectories(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Reads a number from an open control file: all of it, or the line `key value`.
fn read_counter(file: &fs::File, key: Option<&str>) -> io::Result<u64> {
    let mut buffer = [0; 256];
    let length = std::os::unix::fs::FileExt::read_at(file, &mut buffer, 0)?;
    let text = str::from_utf8(&buffer[..length]).map_err(io::Error::other)?;
    parse_counter(text, key).ok_or_else(|| io::Error::other("the cgroup file has no such counter"))
}

fn parse_counter(text: &str, key: Option<&str>) -> Option<u64> {
    text.lines().find_map(|line| match key {
        Some(key) => line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok(),
        None => line.parse().ok(),
    })
}

#[cfg(test)]
mod tests;
