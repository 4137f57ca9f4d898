//! Waiting until a sandbox has done all that it was about to do.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{Cgroup, cgroup::control::Control, init, process};

/// A sandbox that uses more is at work in the background, and may never be idle.
const MAX_CPU: Duration = Duration::from_millis(10);
const MAX_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LAST_PAUSE: Duration = Duration::from_millis(1);
/// CPU time after it listens. Past these, what keeps it busy is taken for background work.
const TIME_TO_FORK: Duration = Duration::from_millis(50);
const TIME_TO_LOAD: Duration = Duration::from_secs(10);
const LOADING_PAUSE: Duration = Duration::from_millis(5);

/// Blocks until none of its threads wants a CPU.
pub(crate) fn wait(cgroup: &Cgroup, control: &Control) {
    let cpu_time = || control.cpu_time().unwrap_or_default();
    let (began, cpu_before) = (Instant::now(), cpu_time());
    let mut pause = FIRST_PAUSE;
    while began.elapsed() < MAX_WAIT && cpu_time() < cpu_before + MAX_CPU {
        if size_if_busy(cgroup).is_none() && control.is_thawed() {
            return;
        }
        thread::sleep(pause);
        pause = LAST_PAUSE.min(pause * 2);
    }
}

/// The same for a sandbox that has just begun to listen. It may take seconds, so holds no thread.
pub(crate) async fn wait_for_workers(cgroup: &Cgroup, control: &Control) {
    let began = control.cpu_time().unwrap_or_default();
    let mut allowance = TIME_TO_FORK;
    loop {
        let cgroup = cgroup.clone();
        let look = tokio::task::spawn_blocking(move || size_if_busy(&cgroup));
        let Ok(Some(processes)) = look.await else {
            return;
        };
        if init::has_workers(processes) {
            allowance = TIME_TO_LOAD;
        }
        if !control
            .cpu_time()
            .is_ok_and(|used| used < began + allowance)
        {
            return;
        }
        tokio::time::sleep(LOADING_PAUSE).await;
    }
}

/// How many processes it has, if any of them wants a CPU.
fn size_if_busy(cgroup: &Cgroup) -> Option<usize> {
    let all = cgroup.processes().ok()?;
    let size = all.len();
    all.into_iter().any(process::is_runnable).then_some(size)
}
