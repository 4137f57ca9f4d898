//! One revision's latest arrivals and processing times, which the five policies go by.

use std::collections::VecDeque;

use super::window::{TallyId, Window};
use crate::Nanos;

#[derive(Debug)]
pub(crate) struct History {
    durations: VecDeque<Nanos>,
    total: u128,
    last_arrival: Option<Nanos>,
    tally: TallyId,
}

/// What was known when a call arrived. It is kept so that a new strategy can rank the call as if
/// it had been in force then.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    pub(crate) at: Nanos,
    /// When the revision's previous call arrived, or this one if it is the first.
    pub(crate) previous: Nanos,
    pub(crate) expected: Mean,
    /// The revision's arrivals in FC's window, this one included.
    pub(crate) recent_calls: u64,
}

/// A mean kept as a fraction, so that equal priorities tie exactly.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    total: Nanos,
    count: u64,
}

impl History {
    pub(crate) fn new(window: &mut Window) -> Self {
        Self {
            durations: VecDeque::new(),
            total: 0,
            last_arrival: None,
            tally: window.open(),
        }
    }

    pub(crate) fn close(self, window: &mut Window) {
        window.close(self.tally);
    }

    pub(crate) fn record_arrival(&mut self, now: Nanos, window: &mut Window) -> Arrival {
        Arrival {
            at: now,
            previous: self.last_arrival.replace(now).unwrap_or(now),
            expected: Mean {
                total: self.total.try_into().unwrap_or(Nanos::MAX),
                count: self.durations.len() as u64,
            },
            recent_calls: window.record(now, self.tally),
        }
    }

    pub(crate) fn record_finish(&mut self, duration: Nanos, history_size: usize) {
        self.durations.push_back(duration);
        self.total += u128::from(duration);
        self.trim(history_size);
    }

    pub(crate) fn expected(&self) -> Option<Nanos> {
        let mean = self.total.checked_div(self.durations.len() as u128)?;
        Some(mean.try_into().unwrap_or(Nanos::MAX))
    }

    pub(crate) fn recent_calls(&self, window: &Window) -> u64 {
        window.count(self.tally)
    }

    pub(crate) fn recent(&self) -> impl Iterator<Item = Nanos> {
        self.durations.iter().copied()
    }

    pub(crate) fn trim(&mut self, history_size: usize) {
        while self.durations.len() > history_size {
            self.total -= self.durations.pop_front().map_or(0, u128::from);
        }
    }
}

impl Mean {
    /// The mean of nothing is 0.
    pub(crate) fn times(self, factor: u64) -> Nanos {
        let product = u128::from(self.total) * u128::from(factor) / u128::from(self.count.max(1));
        product.try_into().unwrap_or(Nanos::MAX)
    }
}
