//! How much CPU a sandbox's calls have used, and how long they have waited for it.

use std::time::Duration;

use corelane_scheduler::Usage;

use super::runtime::Sandbox;

/// Reading the cgroup's counter would be a large part of a shorter call's overhead.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
/// The scheduler never takes a shorter call for one that waits, so its delay is not worth reading.
pub(super) const SHORTEST_WAIT: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct CpuMeter {
    /// The cgroup's CPU counter at the end of a recent call.
    counter: Duration,
    /// How long calls have run since then, the current one aside.
    unsampled: Duration,
    /// Both counters when the delay was last read.
    latest: Usage,
    /// The same, but from before the sandbox turned busy.
    base: Usage,
}

/// `None` for a sandbox that has died.
pub(super) fn counters(sandbox: &impl Sandbox) -> Option<Usage> {
    Some(Usage {
        cpu: sandbox.cpu_time().ok()?,
        delay: sandbox.cpu_delay().ok()?,
    })
}

impl CpuMeter {
    pub(super) fn new(sandbox: &impl Sandbox) -> Self {
        let mut meter = Self {
            latest: counters(sandbox).unwrap_or_default(),
            ..Self::default()
        };
        meter.restart(meter.latest.cpu);
        meter
    }

    /// Leaves out what the sandbox has used so far, which belongs to no call that follows.
    pub(super) fn restart(&mut self, counter: Duration) {
        (self.counter, self.unsampled, self.base) = (counter, Duration::ZERO, self.latest);
    }

    /// What it has used since it turned busy, given its `counters` now.
    pub(super) fn so_far(&mut self, counters: Usage) -> Usage {
        self.with_delay(counters.cpu.saturating_sub(self.counter), counters)
    }

    /// What a call that ran for `run` has used, where that is worth measuring. In a concurrent sandbox,
    /// whose CPU counter `began` at some value, it is what all calls used meanwhile.
    pub(super) fn end_call(
        &mut self,
        sandbox: &impl Sandbox,
        run: Duration,
        began: Option<Duration>,
    ) -> Option<Usage> {
        self.unsampled += run;
        if began.is_none() && self.unsampled < SAMPLE_INTERVAL {
            return None;
        }
        let counter = sandbox.cpu_time().ok()?;
        let used = counter.saturating_sub(began.unwrap_or(self.counter));
        let cpu = match began {
            Some(_) => used.min(run),
            None => run.mul_f64(used.div_duration_f64(self.unsampled).min(1.0)),
        };
        let usage = match (run > SHORTEST_WAIT).then(|| sandbox.cpu_delay()) {
            Some(Ok(delay)) => self.with_delay(
                cpu,
                Usage {
                    cpu: counter,
                    delay,
                },
            ),
            _ => cpu.into(),
        };
        if began.is_none() {
            self.restart(counter);
        }
        Some(usage)
    }

    /// Short calls may have run since the delay was last read, so it is split as CPU time was.
    fn with_delay(&mut self, cpu: Duration, counters: Usage) -> Usage {
        self.latest = counters;
        let all_cpu = counters.cpu.saturating_sub(self.base.cpu);
        let mut delay = counters.delay.saturating_sub(self.base.delay);
        if cpu < all_cpu {
            delay = delay.mul_f64(cpu.div_duration_f64(all_cpu));
        }
        Usage { cpu, delay }
    }
}

#[cfg(test)]
mod tests;
