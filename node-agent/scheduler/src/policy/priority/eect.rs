//! Earliest expected completion time, were the call to run as it arrived.

use super::Priority;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct Eect;

impl Priority for Eect {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.at.saturating_add(arrival.expected.times(1))
    }

    fn ages(&self) -> bool {
        true
    }
}
