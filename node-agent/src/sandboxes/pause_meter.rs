//! How long a sandbox has been paused.

use std::time::Duration;

/// Times are on the scheduler's clock.
#[derive(Default)]
pub(crate) struct PauseMeter {
    paused: Duration,
    paused_since: Option<Duration>,
    /// From the first pause since it turned busy to the end of the last that has ended.
    pauses: Option<(Duration, Duration)>,
}

impl PauseMeter {
    pub(super) fn pause(&mut self, now: Duration) {
        self.paused_since.get_or_insert(now);
    }

    pub(super) fn resume(&mut self, now: Duration) {
        self.pauses = self.span(Duration::ZERO, now);
        (self.paused, self.paused_since) = (self.paused(now), None);
    }

    /// From its first pause after `since` to the end of its last, or more if it serves several.
    pub(crate) fn span(&self, since: Duration, now: Duration) -> Option<(Duration, Duration)> {
        let first = self.pauses.map(|it| it.0).or(self.paused_since)?;
        let last = self
            .paused_since
            .map(|_| now)
            .or(self.pauses.map(|it| it.1))?;
        (last > since).then_some((first.max(since), last))
    }

    /// Gives the time that it has been paused so far. A call that `joins` finds others there.
    pub(crate) fn begin_call(&mut self, now: Duration, joins: bool) -> Duration {
        self.resume(now);
        if !joins {
            self.pauses = None;
        }
        self.paused
    }

    /// In all its life.
    pub(crate) fn paused(&self, now: Duration) -> Duration {
        self.paused + now.saturating_sub(self.paused_since.unwrap_or(now))
    }
}
