//! Workloads, the simulator and reports.

mod names;
mod run;
pub mod stats;
mod workload;

pub use names::Names;
pub use run::{Baseline, Outcome, Run};
pub use workload::{Call, Function, Workload};

/// A length of time, or an instant since a sequence began, in microseconds.
pub type Micros = u64;

pub fn seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

/// Rounds to the microsecond. What is negative becomes 0.
pub fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}
