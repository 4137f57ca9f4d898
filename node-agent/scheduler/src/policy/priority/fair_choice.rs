//! Fair-Choice: a rare long function is not held behind a frequent short one.

use super::Priority;
use crate::Nanos;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct FairChoice;

impl Priority for FairChoice {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.expected.times(arrival.recent_calls)
    }

    fn key(&self, work: Nanos, recent_calls: u64) -> Nanos {
        work.saturating_mul(recent_calls + 1)
    }
}
