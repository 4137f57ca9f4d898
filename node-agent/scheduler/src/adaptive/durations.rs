//! How long one class of calls takes.

use crate::Nanos;

/// Enough to show a tail, and few enough to follow a change.
const KEPT: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Durations {
    recent: Vec<Nanos>,
    oldest: usize,
    total: Nanos,
}

impl Durations {
    pub(crate) fn len(&self) -> usize {
        self.recent.len()
    }

    pub(crate) fn record(&mut self, duration: Nanos) {
        let duration = duration.min(Nanos::MAX / (4 * KEPT as Nanos));
        self.total += duration;
        if self.recent.len() < KEPT {
            self.recent.push(duration);
        } else {
            self.total -= std::mem::replace(&mut self.recent[self.oldest], duration);
            self.oldest = (self.oldest + 1) % KEPT;
        }
    }

    pub(crate) fn mean(&self) -> Option<Nanos> {
        self.total.checked_div(self.len() as Nanos)
    }

    /// What is left of a call that has run for `age`, going by the calls that got as far.
    ///
    /// One imagined call joins them, so that there is an answer past the longest. It has twice its
    /// overrun left, which is little for a call just past its time, and at most its age.
    pub(crate) fn left(&self, age: Nanos) -> Option<Nanos> {
        let overrun = age.saturating_sub(self.mean()?);
        let (mut total, mut count) = (overrun.saturating_mul(2).min(age), u64::from(overrun > 0));
        for &duration in &self.recent {
            total = total.saturating_add(duration.saturating_sub(age));
            count += u64::from(duration > age);
        }
        Some(total / count.max(1))
    }
}
