//! A small process that outlives the agent, to end the sandboxes that it leaves.
//!
//! On cgroup v1 a frozen process cannot die, and it blocks the deletion of its
//! pod. Outside a pod, nobody else would remove our cgroups.

use std::{
    fs::{self, File},
    io,
    path::Path,
    process::Stdio,
};

use tokio::process::{Child, Command};

use super::{
    Version,
    parent::{Driver, Parent},
};
use crate::{Result, error::Context, threads::blocking};

/// Gives a lock for the next reaper to hold, once the last one has finished.
pub(crate) async fn wait_for_earlier(state_dir: &Path) -> Result<File> {
    // Agents of every release must agree on the name.
    let path = state_dir.join("undertaker.lock");
    blocking(move || {
        let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
        locked.context(format_args!("lock {}", path.display()))
    })
    .await
}

/// Covers the sandboxes whose names begin with `run`.
pub(crate) fn spawn(parent: &Parent, run: &str, lock: File) -> io::Result<Option<Child>> {
    let in_pod = parent.driver != Driver::Private;
    if in_pod && Version::of_host() == Version::V2 {
        return Ok(None);
    }
    let dirs = parent.cgroup.dirs();
    let child = Command::new("/bin/sh")
        .args(["-c", include_str!("reaper.sh"), "corelane-reaper"])
        .arg(parent.cgroup.dir("freezer").join(run))
        .args(if in_pod { &[] } else { &dirs[..] })
        .stdin(Stdio::piped())
        .stdout(lock)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    if let Some(pid) = child.id().filter(|_| in_pod) {
        // Whatever stays in the agent's container is killed along with the agent.
        for dir in dirs.iter().filter(|dir| dir.exists()) {
            if let Err(error) = fs::write(dir.join("cgroup.procs"), pid.to_string()) {
                tracing::warn!("cannot move the reaper to {}: {error}", dir.display());
            }
        }
    }
    Ok(Some(child))
}
