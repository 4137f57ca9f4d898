//! Looks, without changing anything, for what sandboxes need of a machine.

use std::{fs, io, path::Path, process::Command, time::Duration};

use containerd_client::Client;
use nix::sys::statvfs::{FsFlags, statvfs};
use tokio::{net::UnixStream, time::timeout};

use crate::{
    Result,
    cgroup::{ROOT, Version},
    containerd,
    error::Context,
    program,
};

const PATIENCE: Duration = Duration::from_secs(10);
/// Version 2 has a freezer in every cgroup.
const CONTROLLERS: [&str; 5] = ["cpu", "cpuset", "memory", "pids", "freezer"];

pub struct Cgroups {
    pub version: &'static str,
    /// Controllers.
    pub missing: Vec<&'static str>,
    pub is_read_only: bool,
}

pub fn cgroups() -> Cgroups {
    let root = Path::new(ROOT);
    let mut missing = CONTROLLERS.to_vec();
    let (version, written) = match Version::of_host() {
        Version::V1 => {
            missing.retain(|name| !root.join(name).join("cgroup.procs").exists());
            ("v1", root.join("cpuset"))
        }
        Version::V2 => {
            let listed = fs::read_to_string(root.join("cgroup.controllers")).unwrap_or_default();
            let has = |name| name == "freezer" || listed.split_whitespace().any(|it| it == name);
            missing.retain(|name| !has(*name));
            ("v2", root.to_owned())
        }
    };
    Cgroups {
        version,
        missing,
        is_read_only: statvfs(&written).is_ok_and(|it| it.flags().contains(FsFlags::ST_RDONLY)),
    }
}

pub fn egress() -> Result<()> {
    program::IP.find().and(program::NFT.find()).map(drop)
}

/// The version of the containerd that we would start.
pub fn private_containerd() -> Result<String> {
    let mut command = Command::new(program::CONTAINERD.find()?);
    program::SHIM.find().and(program::RUNC.find())?;
    let said = command
        .arg("--version")
        .output()
        .context("run containerd")?;
    // Its name and its package come first.
    let said = String::from_utf8_lossy(&said.stdout);
    let version = said.split_whitespace().nth(2);
    Ok(version.unwrap_or_default().to_owned())
}

/// The version of the one that listens there.
pub async fn containerd_at(socket: &Path) -> Result<String> {
    let action = format!("reach containerd at {}", socket.display());
    UnixStream::connect(socket).await.context(&action)?;
    let mut versions = Client::from(containerd::channel(socket)).version();
    let answer = timeout(PATIENCE, versions.version(())).await;
    let answer = answer.map_err(io::Error::from).context(&action)?;
    Ok(answer.context(action)?.into_inner().version)
}
