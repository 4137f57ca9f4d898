//! Tells balancers how busy the node is, in gRPC's ORCA format.
//!
//! One task takes the samples, so a call only copies a finished header, and no stream takes the
//! node's lock.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use corelane_proto::orca::{HEADER, OrcaLoadReport};
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use tokio::{
    sync::watch,
    time::{self, Instant},
};

use super::demand::Demand;

/// The time constant of the averages.
const SMOOTHING: Duration = Duration::from_secs(2);
/// An average that has sunk below this is reported as 0.
const NEGLIGIBLE: f64 = 1e-6;
/// Envoy reads these too, and a function must not steer it.
static OTHER_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("endpoint-load-metrics"),
    HeaderName::from_static("endpoint-load-metrics-json"),
];

#[derive(Clone)]
pub(crate) struct LoadReports {
    latest: watch::Receiver<(OrcaLoadReport, HeaderValue)>,
}

impl LoadReports {
    pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

    pub(crate) fn start(sample: impl Fn() -> Demand + Send + 'static) -> Self {
        let (sender, latest) = watch::channel(with_header(OrcaLoadReport::default()));
        tokio::spawn(take_samples(sample, sender));
        Self { latest }
    }

    pub(crate) fn latest(&self) -> OrcaLoadReport {
        self.latest.borrow().0.clone()
    }

    pub(crate) fn attach(&self, headers: &mut HeaderMap) {
        for name in &OTHER_HEADERS {
            headers.remove(name);
        }
        let report = self.latest.borrow().1.clone();
        headers.insert(const { HeaderName::from_static(HEADER) }, report);
    }
}

async fn take_samples(
    sample: impl Fn() -> Demand,
    reports: watch::Sender<(OrcaLoadReport, HeaderValue)>,
) {
    let (mut last, mut last_time) = (sample().tally, Instant::now());
    let mut report = OrcaLoadReport::default();
    while !reports.is_closed() {
        time::sleep(LoadReports::SAMPLE_INTERVAL).await;
        let (demand, elapsed) = (sample(), last_time.elapsed());
        let tally = demand.tally;
        let busy = demand.busy_cores as f64 / demand.cores as f64;
        let behind = demand.queued_work.as_secs_f64() / demand.cores as f64;
        let weight = 1.0 - (-elapsed.div_duration_f64(SMOOTHING)).exp();
        let blend = |average: &mut f64, value: f64| {
            let blended = *average + weight * (value - *average);
            *average = if blended < NEGLIGIBLE { 0.0 } else { blended };
        };
        let rate = |count: u64| count as f64 / elapsed.as_secs_f64();
        blend(&mut report.application_utilization, busy + behind);
        blend(&mut report.cpu_utilization, busy);
        blend(&mut report.rps_fractional, rate(tally.began - last.began));
        blend(&mut report.eps, rate(tally.refused - last.refused));
        let (mut full, header) = with_header(report.clone());
        let metrics = [
            ("queued_core_seconds", demand.queued_work.as_secs_f64()),
            ("unmet_memory_bytes", demand.unmet_memory as f64),
        ];
        full.named_metrics = metrics.map(|(name, it)| (name.to_owned(), it)).into();
        reports.send_replace((full, header));
        (last, last_time) = (tally, last_time + elapsed);
    }
}

fn with_header(report: OrcaLoadReport) -> (OrcaLoadReport, HeaderValue) {
    let text = BASE64_STANDARD.encode(report.encode_to_vec());
    (report, text.try_into().expect("base64 suits a header"))
}
