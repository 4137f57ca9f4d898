//! Recent expected completion time, which counts from the revision's previous call.

use super::Priority;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct Rect;

impl Priority for Rect {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.previous.saturating_add(arrival.expected.times(1))
    }

    fn ages(&self) -> bool {
        true
    }
}
