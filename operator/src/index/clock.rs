//! The time of the latest event, and the timers that are set.

use std::{collections::BTreeSet, time::Duration};

use corelane_model::TokenRequest;
use jiff::Timestamp;

use super::key::{Key, Target};

/// How long an agent gets to come back, after its restart or ours, before status misses it.
pub(super) const RECONNECT_GRACE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Clock {
    /// The time of day at which `now` was zero.
    origin: Timestamp,
    now: Duration,
    timers: BTreeSet<(Duration, Timer)>,
}

/// None is ever cancelled, so its owner checks that it still means something.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Status(Target),
    /// For the revision with this id.
    Lookup(Key, String),
    Absence(Key),
    Token(Key, TokenRequest),
    SlowTrial {
        node: Key,
        function: Key,
    },
}

impl Clock {
    pub(super) fn new(origin: Timestamp) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    pub(super) fn set(&mut self, now: Duration) {
        self.now = now;
    }

    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn timestamp(&self) -> Timestamp {
        self.origin + self.now
    }

    pub(super) fn unix_time(&self) -> Duration {
        self.timestamp().as_duration().unsigned_abs()
    }

    pub(super) fn set_timer(&mut self, delay: Duration, timer: Timer) {
        self.timers.insert((self.now + delay, timer));
    }

    pub(super) fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn pop_due(&mut self) -> Option<Timer> {
        self.next_timer().filter(|due| *due <= self.now)?;
        self.timers.pop_first().map(|(_, timer)| timer)
    }
}
