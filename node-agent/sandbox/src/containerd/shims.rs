//! Shims that containerd has lost track of.
//!
//! If it dies, or we do, while it creates or deletes a task, the task's shim may live on for ever.

use std::fs;

use nix::sys::signal::Signal;

use crate::process::{self, Process};

/// For a container of ours that has been removed. This blocks, and looks at every process.
pub(super) fn kill_orphan(id: &str) {
    for pid in process::all().filter(|&pid| is_shim_of(pid, id)) {
        // Asked again once it is held, since the number may have gone to another process.
        if let Ok(shim) = Process::open(pid)
            && is_shim_of(pid, id)
        {
            shim.signal(Signal::SIGKILL);
        }
    }
}

fn is_shim_of(pid: u32, id: &str) -> bool {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    read("comm") == "containerd-shim\n" && read("cmdline").contains(&format!("\0-id\0{id}\0"))
}
