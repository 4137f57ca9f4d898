//! How long a sandbox's call has been paused, and how much CPU it has used.

use std::time::Duration;

use corelane_sandbox::Sandbox;

/// Reading the cgroup's counter would be a large part of a shorter call's overhead.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);

/// Times are on the scheduler's clock.
#[derive(Default)]
pub(super) struct Meter {
    paused: Duration,
    paused_since: Option<Duration>,
    /// The cgroup's CPU counter at the end of a recent call.
    counter: Duration,
    /// How long calls have run since then, the current one aside.
    unsampled: Duration,
}

impl Meter {
    pub(super) fn new(sandbox: &Sandbox) -> Self {
        Self {
            counter: sandbox.cpu_time().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(super) fn begin_call(&mut self) {
        (self.paused, self.paused_since) = (Duration::ZERO, None);
    }

    pub(super) fn pause(&mut self, now: Duration) {
        self.paused_since.get_or_insert(now);
    }

    pub(super) fn resume(&mut self, now: Duration) {
        (self.paused, self.paused_since) = (self.paused(now), None);
    }

    pub(super) fn paused(&self, now: Duration) -> Duration {
        self.paused + now.saturating_sub(self.paused_since.unwrap_or(now))
    }

    /// What the current call has used, given the counter's value now.
    pub(super) fn cpu_so_far(&self, counter: Duration) -> Duration {
        counter.saturating_sub(self.counter)
    }

    /// The CPU time of the call that has just run for `run`, where it is worth measuring.
    pub(super) fn end_call(&mut self, sandbox: &Sandbox, run: Duration) -> Option<Duration> {
        self.unsampled += run;
        if self.unsampled < SAMPLE_INTERVAL {
            return None;
        }
        let counter = sandbox.cpu_time().ok()?;
        let share = (self.cpu_so_far(counter)).div_duration_f64(self.unsampled);
        (self.counter, self.unsampled) = (counter, Duration::ZERO);
        Some(run.mul_f64(share.min(1.0)))
    }
}
