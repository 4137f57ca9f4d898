//! Which records are of deleted functions, whose names somebody else may have by now.

use std::{collections::HashMap, time::Duration};

use super::record::Record;

pub(in crate::observe) const KEPT_DELETIONS: usize = 4096;

/// Its times are on the scheduler's clock.
#[derive(Clone, Default)]
pub(in crate::observe) struct Deletions {
    latest: HashMap<Box<str>, Duration>,
    /// Any function may have been deleted up to this time.
    horizon: Option<Duration>,
}

impl Deletions {
    pub(in crate::observe) fn add(&mut self, function: &str, now: Duration) {
        self.latest.insert(function.into(), now);
        if self.latest.len() > KEPT_DELETIONS {
            let mut times = Vec::from_iter(self.latest.values().copied());
            let median = *times.select_nth_unstable(KEPT_DELETIONS / 2).1;
            self.latest.retain(|_, time| *time > median);
            self.horizon = Some(median);
        }
    }

    /// It goes by arrival, since a call may run on after its function has gone.
    pub(in crate::observe) fn hide(&self, call: &Record) -> bool {
        self.is_deleted_since(&call.function, call.arrival())
    }

    pub(in crate::observe) fn is_deleted_since(&self, function: &str, time: Duration) -> bool {
        let deleted = self.latest.get(function).copied().or(self.horizon);
        deleted.is_some_and(|deleted| time <= deleted)
    }

    pub(in crate::observe) fn horizon(&self) -> Duration {
        self.horizon.unwrap_or_default()
    }
}
