//! Workloads, the simulator and reports.

pub mod burst;
#[cfg(test)]
mod fuzz;
pub mod idle;
mod limits;
mod names;
mod quantiles;
pub mod recording;
mod report;
mod run;
pub mod saved;
pub mod sim;
mod source;
pub mod stats;
mod table;
pub mod text;
pub mod trace;
mod workload;

pub use names::{Names, Reasons};
pub use quantiles::median;
pub use report::Report;
pub use run::{Baseline, Live, Outcome, Run, Traffic};
pub use source::{InputError, Source};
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

/// Shows a time in seconds, exactly.
#[derive(Clone, Copy)]
struct Seconds(Micros);

impl std::fmt::Display for Seconds {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}
