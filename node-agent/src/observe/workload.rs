//! Whether a revision's recent calls compute, or only wait.

use std::time::Duration;

use corelane_scheduler::Usage;

/// What is left of the earlier calls' weight after each new one.
const DECAY: f32 = 0.9;
/// Calls that use less of a core than this could run five or more at a time in one sandbox.
const WAITING_SHARE: f32 = 0.2;
/// On a busy node, a quick call may seem to wait nearly this long for its own request.
const LEAST_MEAN_SECONDS: f32 = 0.02;

/// Sums over calls, in seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    calls: f32,
    cpu: f32,
    /// It leaves out waiting for a core, or calls that compute on a crowded one would seem idle.
    time: f32,
}

impl Workload {
    pub(super) fn add(&mut self, run: Duration, usage: Usage) {
        self.calls = self.calls * DECAY + 1.0;
        self.cpu = self.cpu * DECAY + usage.cpu.as_secs_f32();
        self.time = self.time * DECAY + run.saturating_sub(usage.delay).as_secs_f32();
    }

    /// The share of a core that the calls use, if they only wait.
    pub(super) fn waiting_share(self) -> Option<f32> {
        let is_long = self.time > self.calls * LEAST_MEAN_SECONDS;
        (is_long && self.cpu < self.time * WAITING_SHARE).then(|| self.cpu / self.time)
    }
}
