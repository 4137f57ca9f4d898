//! No call waits for a core, as none is pinned. Those that wait for memory go by arrival.

use super::Priority;
use crate::estimates::history::Arrival;

#[derive(Debug)]
pub(crate) struct Shared;

impl Priority for Shared {
    fn of(&self, arrival: &Arrival) -> u64 {
        arrival.at
    }
}
