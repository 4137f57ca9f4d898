//! Shortest expected processing time. A long call can starve.

use super::Priority;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct Sept;

impl Priority for Sept {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.expected.times(1)
    }
}
