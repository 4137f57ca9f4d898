//! On cgroup v1 a frozen process cannot die, and it blocks the deletion of its
//! pod. So a small process outlives the agent, to kill and thaw what is left.

use std::{fs, io, process::Stdio};

use tokio::process::{Child, Command};

use super::{
    Version,
    parent::{Driver, Parent},
};

/// `read` returns when the agent's end of the pipe closes, however it died.
const SCRIPT: &str = r#"trap '' HUP INT TERM
read -r _
for cgroup in "$1"-*; do
    while read -r pid; do kill -KILL "$pid"; done < "$cgroup/cgroup.procs"
    echo THAWED > "$cgroup/freezer.state"
done"#;

/// Covers the sandboxes whose names begin with `run`, and so none of a later agent's.
pub(crate) fn spawn(parent: &Parent, run: &str) -> io::Result<Option<Child>> {
    if Version::of_host() == Version::V2 {
        return Ok(None);
    }
    let child = Command::new("/bin/sh")
        .args(["-c", SCRIPT, "corelane-undertaker"])
        .arg(parent.cgroup.dir("freezer").join(run))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    if let Some(pid) = child.id().filter(|_| parent.driver != Driver::Private) {
        // Whatever stays in the agent's container is killed along with the agent.
        for dir in parent.cgroup.dirs() {
            if let Err(error) = fs::write(dir.join("cgroup.procs"), pid.to_string()) {
                tracing::warn!("cannot move the undertaker to {}: {error}", dir.display());
            }
        }
    }
    Ok(Some(child))
}
