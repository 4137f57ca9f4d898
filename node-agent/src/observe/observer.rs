//! Keeps all that a node remembers of its calls.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use corelane_proto::CallRecord;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    demand::Readings,
    function_log::FunctionLog,
    metrics::Metrics,
    recent::{Category, RecentCalls},
    series::{Series, SeriesTable},
    timeline::Timeline,
};

#[derive(Clone)]
pub(crate) struct Observer(Arc<Shared>);

struct Shared {
    /// The scheduler's time zero.
    origin: Instant,
    metrics: Metrics,
    series: Mutex<SeriesTable>,
    recent: RecentCalls,
    log: FunctionLog,
}

impl Observer {
    pub(crate) fn new(origin: Instant) -> Self {
        Self(Arc::new(Shared {
            origin,
            metrics: Metrics::default(),
            series: Mutex::default(),
            recent: RecentCalls::default(),
            log: FunctionLog::start(),
        }))
    }

    pub(crate) fn log(&self) -> &FunctionLog {
        &self.0.log
    }

    /// A function's own metrics, which last while it holds them. `None` if too many have theirs.
    pub(crate) fn series(&self, function: &Arc<str>) -> Option<Arc<Series>> {
        self.0.series.lock().admit(function)
    }

    /// Whoever gets the name next must not get the records.
    pub(crate) fn note_deleted(&self, function: &str) {
        self.0.recent.note_deleted(function, self.now());
    }

    /// Whether there is a stream from the operator.
    pub(crate) fn note_link(&self, is_up: bool) {
        self.0.metrics.note_link(is_up);
    }

    /// Unless it `is_named`, all functions count as `other`.
    pub(crate) fn metrics_page(&self, readings: Readings, is_named: bool) -> String {
        let (shared, series) = (self.0.clone(), self.0.series.lock().all());
        corelane_telemetry::render(move |page| {
            shared
                .metrics
                .write(page, &readings, series.clone(), is_named)
        })
    }

    /// The calls that ran here, of the functions that are `wanted`.
    pub(crate) async fn recent_calls(&self, wanted: impl Fn(&str) -> bool) -> Vec<CallRecord> {
        let (mut calls, epoch) = (Vec::new(), self.epoch());
        let deletions = self.0.recent.deletions();
        let reading = self.0.recent.read(Category::Runs, |record| {
            let is_told = wanted(&record.function) && !deletions.hide(record);
            calls.extend(is_told.then(|| record.export(epoch)));
        });
        reading.await;
        calls
    }

    /// How far back it knows every call.
    pub(crate) fn remembered(&self) -> Duration {
        let recent = &self.0.recent;
        let [runs, others] = [Category::Runs, Category::Others].map(|it| recent.horizon(it));
        let horizon = runs.max(others).max(recent.deletions().horizon());
        self.now().saturating_sub(horizon)
    }

    pub(super) fn record(&self, ended: &Timeline) {
        self.0.metrics.observe(ended);
        self.0.recent.push(ended, self.0.origin);
    }

    pub(super) fn note_relayed(&self, so_far: &Timeline) {
        self.0.recent.note_relayed(so_far, self.0.origin);
    }

    pub(super) fn recent(&self) -> &RecentCalls {
        &self.0.recent
    }

    /// On the scheduler's clock.
    pub(super) fn now(&self) -> Duration {
        self.0.origin.elapsed()
    }

    /// The time of day at the scheduler's time zero.
    pub(super) fn epoch(&self) -> SystemTime {
        SystemTime::now() - self.now()
    }
}
