//! Waiting until a sandbox has done all that it was about to do.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{Cgroup, cgroup::control::Control, process};

/// A sandbox that uses more is at work in the background, and may never rest.
const MAX_CPU: Duration = Duration::from_millis(10);
const MAX_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LAST_PAUSE: Duration = Duration::from_millis(1);

/// Blocks until none of its threads wants a CPU.
pub(crate) fn wait(cgroup: &Cgroup, control: &Control) {
    let cpu_time = || control.cpu_time().unwrap_or_default();
    let (began, cpu_before) = (Instant::now(), cpu_time());
    let mut pause = FIRST_PAUSE;
    while began.elapsed() < MAX_WAIT && cpu_time() < cpu_before + MAX_CPU {
        let processes = cgroup.processes().unwrap_or_default();
        if !processes.into_iter().any(process::is_runnable) && control.is_thawed() {
            return;
        }
        thread::sleep(pause);
        pause = LAST_PAUSE.min(pause * 2);
    }
}
