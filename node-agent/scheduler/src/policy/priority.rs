//! The orders in which an ordered policy can serve its queue, one to a file.
//!
//! To add one, write its [`Priority`] here and name it in `corelane_model::Strategy`. The compiler
//! then asks for the rest.

pub(crate) mod eect;
pub(crate) mod fair_choice;
pub(crate) mod fifo;
pub(crate) mod rect;
pub(crate) mod sept;
pub(crate) mod shared;

use std::fmt::Debug;

use crate::Nanos;
use crate::estimates::history::Arrival;

pub(crate) trait Priority: Debug + Send + Sync {
    /// The lowest goes first, and ties go to the earlier arrival.
    fn of(&self, arrival: &Arrival) -> u64;

    /// For forecasts: the priority of a call with so much `work` that arrived now, less any part
    /// that is only the time. Its revision has had `recent_calls` before it.
    fn key(&self, work: Nanos, _recent_calls: u64) -> Nanos {
        work
    }

    /// Whether a call that has waited goes ahead of newer ones with a lower key.
    fn ages(&self) -> bool {
        false
    }
}
