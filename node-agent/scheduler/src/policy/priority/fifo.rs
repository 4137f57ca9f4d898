//! First in, first out.

use super::Priority;
use crate::Nanos;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct Fifo;

impl Priority for Fifo {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.at
    }

    fn key(&self, _work: Nanos, _recent_calls: u64) -> Nanos {
        0
    }
}
