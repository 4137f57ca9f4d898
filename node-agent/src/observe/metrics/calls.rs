//! What became of the calls that have ended.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use corelane_model::Reason;
use corelane_telemetry::{Histogram, Page, Total};
use parking_lot::Mutex;

use crate::observe::{
    series::{self, SECONDS, Series},
    timeline::Timeline,
};

const STRETCHES: &[f64] = &[1.1, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0, 1e3, 1e4];
const RATIOS: &[f64] = &[0.1, 0.25, 0.5, 0.8, 1.25, 2.0, 4.0, 10.0];
/// We have about 40. A peer of another release may bring more.
const MAX_REASONS: usize = 100;
/// Stands in for a time of zero that something is divided by.
const INSTANT: Duration = Duration::from_micros(1);

pub(super) struct Calls {
    /// For the calls of every function that has no series of its own.
    other: Arc<Series>,
    reasons: Mutex<HashMap<Reason, u64>>,
    queue: Histogram,
    cold_start: Histogram,
    run: Histogram,
    paused: Histogram,
    stretch: Histogram,
    estimate: Histogram,
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            other: Arc::new(Series::other()),
            reasons: Mutex::default(),
            queue: Histogram::new(SECONDS),
            cold_start: Histogram::new(SECONDS),
            run: Histogram::new(SECONDS),
            paused: Histogram::new(SECONDS),
            stretch: Histogram::new(STRETCHES),
            estimate: Histogram::new(RATIOS),
        }
    }
}

impl Calls {
    pub(super) fn observe(&self, timeline: &Timeline) {
        let Some(outcome) = timeline.outcome() else {
            return;
        };
        let series = timeline.series.as_ref().unwrap_or(&self.other);
        series.count(outcome);
        if let Some(error) = &timeline.error {
            self.count_reason(error.reason());
        }
        if timeline.run.is_some() {
            series.time(&timeline.timings);
            self.time(timeline);
        }
    }

    fn count_reason(&self, reason: Reason) {
        let mut reasons = self.reasons.lock();
        if let Some(count) = reasons.get_mut(&reason) {
            *count += 1;
        } else if reasons.len() < MAX_REASONS {
            reasons.insert(reason, 1);
        }
    }

    fn time(&self, timeline: &Timeline) {
        let timings = &timeline.timings;
        self.queue.observe(timings.queue.as_secs_f64());
        self.run.observe(timings.run.as_secs_f64());
        if let Some(cold_start) = timings.cold_start {
            self.cold_start.observe(cold_start.as_secs_f64());
        }
        if !timings.paused.is_zero() {
            self.paused.observe(timings.paused.as_secs_f64());
        }
        // A call that was cut short does not show how long it needed.
        if timeline.error.is_some() {
            return;
        }
        let ratio = |time: Duration, to: Duration| time.div_duration_f64(to.max(INSTANT));
        self.stretch.observe(ratio(timings.total(), timings.run));
        if let Some(expected) = timeline.prospect.and_then(|it| it.expected) {
            self.estimate.observe(ratio(timings.run, expected));
        }
    }

    pub(super) fn write(
        &self,
        page: &mut Page,
        mut all: Vec<Arc<Series>>,
        is_named: bool,
    ) -> fmt::Result {
        all.push(self.other.clone());
        if !is_named {
            all = vec![Arc::new(Series::sum(&all))];
        }
        series::write(page, &all)?;
        let mut reasons = Vec::from_iter(self.reasons.lock().clone());
        reasons.sort_by(|(a, _), (b, _)| a.as_str().cmp(b.as_str()));
        let reasons = reasons.iter();
        page.family(
            "call_errors",
            "Calls that ended without the function's whole answer, by their Corelane-Error.",
            reasons.map(|(reason, count)| ([("reason", reason.as_str())], Total(*count as f64))),
        )?;
        let histograms = [
            (
                "call_queue_seconds",
                "How long calls waited to start, apart from cold starts.",
                &self.queue,
            ),
            (
                "call_cold_start_seconds",
                "How long the calls that met a cold start waited for it.",
                &self.cold_start,
            ),
            (
                "call_run_seconds",
                "How long calls ran, apart from pauses.",
                &self.run,
            ),
            (
                "call_paused_seconds",
                "How long the calls that were paused stood still.",
                &self.paused,
            ),
            (
                "call_stretch_ratio",
                "An answered call's whole time, divided by its running time.",
                &self.stretch,
            ),
            (
                "call_estimate_ratio",
                "An answered call's running time, divided by what the scheduler expected.",
                &self.estimate,
            ),
        ];
        (histograms.into_iter()).try_for_each(|(name, help, it)| page.single(name, help, it))
    }
}
