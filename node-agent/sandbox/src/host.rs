//! What this machine allows.

use std::fs;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    Result,
    cgroup::{self, Version},
    error::Context,
};

const MAX_OPEN_FILES: u64 = 65536;

#[derive(Clone, Copy)]
pub(crate) struct Host {
    pub(crate) cgroups: Version,
    pub(crate) can_limit_swap: bool,
    pub(crate) has_volatile_overlays: bool,
    pub(crate) max_open_files: u64,
    /// Whether the agent's cgroup is a sibling of the sandboxes'.
    pub(crate) in_pod: bool,
}

impl Host {
    /// Also raises our own limit on open files.
    pub(crate) fn inspect(in_pod: bool) -> Result<Self> {
        Ok(Self {
            cgroups: Version::of_host(),
            can_limit_swap: cgroup::can_limit_swap(),
            has_volatile_overlays: has_volatile_overlays(),
            max_open_files: raise_open_files_limit()?.min(MAX_OPEN_FILES),
            in_pod,
        })
    }
}

/// Each sandbox holds about ten descriptors open.
fn raise_open_files_limit() -> Result<u64> {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map(|()| hard))
        .context("raise the limit on open files")
}

/// overlayfs has had the `volatile` option since Linux 5.10.
fn has_volatile_overlays() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release
        .split(['.', '-'])
        .map(|part| part.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(10))
}
