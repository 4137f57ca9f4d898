//! How long a sandbox has been paused, and how much CPU its calls have used.

use std::time::Duration;

use corelane_sandbox::Sandbox;

/// Reading the cgroup's counter would be a large part of a shorter call's overhead.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);

/// Times are on the scheduler's clock.
#[derive(Default)]
pub(super) struct Meter {
    paused: Duration,
    paused_since: Option<Duration>,
    /// From the first pause since it turned busy to the end of the last that has ended.
    pauses: Option<(Duration, Duration)>,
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

    /// Leaves out what the sandbox has used so far, which belongs to no call that follows.
    pub(super) fn restart(&mut self, counter: Duration) {
        (self.counter, self.unsampled) = (counter, Duration::ZERO);
    }

    pub(super) fn pause(&mut self, now: Duration) {
        self.paused_since.get_or_insert(now);
    }

    /// Gives the time that it has been paused so far.
    pub(super) fn resume(&mut self, now: Duration) -> Duration {
        self.pauses = self.pauses(Duration::ZERO, now);
        (self.paused, self.paused_since) = (self.paused(now), None);
        self.paused
    }

    /// From its first pause after `since` to the end of its last, or more if it serves several.
    pub(super) fn pauses(&self, since: Duration, now: Duration) -> Option<(Duration, Duration)> {
        let first = self.pauses.map(|it| it.0).or(self.paused_since)?;
        let last = self
            .paused_since
            .map(|_| now)
            .or(self.pauses.map(|it| it.1))?;
        (last > since).then_some((first.max(since), last))
    }

    pub(super) fn forget_pauses(&mut self) {
        self.pauses = None;
    }

    /// In all its life.
    pub(super) fn paused(&self, now: Duration) -> Duration {
        self.paused + now.saturating_sub(self.paused_since.unwrap_or(now))
    }

    /// What it has used since it turned busy, given the counter's value now.
    pub(super) fn cpu_so_far(&self, counter: Duration) -> Duration {
        counter.saturating_sub(self.counter)
    }

    /// The CPU time of a call that has had it to itself for `run`, where that is worth measuring.
    pub(super) fn end_call(&mut self, sandbox: &Sandbox, run: Duration) -> Option<Duration> {
        self.unsampled += run;
        if self.unsampled < SAMPLE_INTERVAL {
            return None;
        }
        let counter = sandbox.cpu_time().ok()?;
        let share = (self.cpu_so_far(counter)).div_duration_f64(self.unsampled);
        self.restart(counter);
        Some(run.mul_f64(share.min(1.0)))
    }
}
