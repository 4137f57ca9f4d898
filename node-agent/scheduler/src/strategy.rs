//! The order of the queue.

use corelane_model::Strategy;

use crate::Nanos;
use crate::estimates::history::Mean;

/// What was known when a call arrived. It is kept so that a new strategy can rank the call as if
/// it had been in force then.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    pub(crate) arrival: Nanos,
    /// How much of the time since `arrival` it spent outside this queue.
    pub(crate) away: Nanos,
    /// That of the revision's previous call, or this one's if it is the first.
    pub(crate) previous_arrival: Nanos,
    pub(crate) expected: Mean,
    /// The revision's arrivals in FC's window, this one included.
    pub(crate) recent_calls: u64,
}

/// The lowest goes first. `Adaptive` keeps an order of its own.
pub(crate) fn priority(strategy: Strategy, call: &Outlook) -> u64 {
    match strategy {
        Strategy::Fifo | Strategy::Shared | Strategy::Adaptive => call.arrival,
        Strategy::Sept => call.expected.times(1),
        Strategy::Eect => call.arrival.saturating_add(call.expected.times(1)),
        Strategy::Rect => call.previous_arrival.saturating_add(call.expected.times(1)),
        Strategy::Fc => call.expected.times(call.recent_calls),
    }
}
