//! The series that name a function. Only a function that the node has can get them.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use corelane_telemetry::{Histogram, Page, Total};

use super::outcome::Outcome;
use crate::common::call::{Timings, micros};

const MAX_NAMED_FUNCTIONS: usize = 500;
pub(super) const SECONDS: &[f64] = &[
    0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0,
];
const PHASES: [&str; 4] = ["queue", "cold_start", "run", "paused"];

/// A function holds its own, and lends them to each call.
pub(crate) struct Series {
    function: Arc<str>,
    outcomes: [AtomicU64; Outcome::NAMES.len()],
    phase_micros: [AtomicU64; PHASES.len()],
    duration: Histogram,
}

impl Series {
    fn new(function: Arc<str>) -> Self {
        Self {
            function,
            outcomes: Default::default(),
            phase_micros: Default::default(),
            duration: Histogram::new(SECONDS),
        }
    }

    pub(super) fn other() -> Self {
        Self::new("other".into())
    }

    pub(super) fn sum(all: &[Arc<Self>]) -> Self {
        let sum = Self::other();
        for series in all {
            sum.duration.add(&series.duration);
            for (total, part) in sum.counters().zip(series.counters()) {
                total.fetch_add(part.load(Relaxed), Relaxed);
            }
        }
        sum
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        self.outcomes.iter().chain(&self.phase_micros)
    }

    pub(super) fn count(&self, outcome: Outcome) {
        self.outcomes[outcome as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn time(&self, timings: &Timings) {
        self.duration.observe(timings.total().as_secs_f64());
        let cold_start = timings.cold_start.unwrap_or_default();
        let phases = [timings.queue, cold_start, timings.run, timings.paused];
        for (sum, time) in self.phase_micros.iter().zip(phases) {
            if !time.is_zero() {
                sum.fetch_add(micros(time), Relaxed);
            }
        }
    }
}

/// Series leave it once their function is gone and its last call has ended.
#[derive(Default)]
pub(super) struct SeriesTable(BTreeMap<Arc<str>, Weak<Series>>);

impl SeriesTable {
    /// `None` if the table is full.
    pub(super) fn admit(&mut self, function: &Arc<str>) -> Option<Arc<Series>> {
        self.0.retain(|_, series| series.strong_count() > 0);
        // A call may still hold those of a deleted function of that name.
        let former = self.0.get(function).and_then(Weak::upgrade);
        if former.is_some() || self.0.len() >= MAX_NAMED_FUNCTIONS {
            return former;
        }
        let series = Arc::new(Series::new(function.clone()));
        self.0.insert(function.clone(), Arc::downgrade(&series));
        Some(series)
    }

    pub(super) fn all(&self) -> Vec<Arc<Series>> {
        self.0.values().filter_map(Weak::upgrade).collect()
    }
}

pub(super) fn write(page: &mut Page, all: &[Arc<Series>]) -> fmt::Result {
    let outcomes = all.iter().flat_map(|series| {
        let counts = Outcome::NAMES.into_iter().zip(&series.outcomes);
        counts.map(|(outcome, count)| {
            let labels = [("function", &*series.function), ("outcome", outcome)];
            (labels, Total(count.load(Relaxed) as f64))
        })
    });
    page.family("calls", "Calls that have ended.", outcomes)?;
    let phases = all.iter().flat_map(|series| {
        let sums = PHASES.into_iter().zip(&series.phase_micros);
        sums.map(|(phase, micros)| {
            let labels = [("function", &*series.function), ("phase", phase)];
            (labels, Total(micros.load(Relaxed) as f64 / 1e6))
        })
    });
    let help = "Where the time of the calls that ran went.";
    page.family("call_phase_seconds", help, phases)?;
    page.family(
        "call_duration_seconds",
        "The whole time of the calls that ran.",
        (all.iter()).map(|series| ([("function", &*series.function)], &series.duration)),
    )
}
