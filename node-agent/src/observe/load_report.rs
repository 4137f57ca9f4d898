//! Tells balancers how busy the node is, in gRPC's ORCA format.
//!
//! One task takes the samples, so a call only copies a finished header, and no stream takes the
//! node's lock.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use corelane_proto::orca::{
    HEADER, OrcaLoadReport, OrcaLoadReportRequest, open_rca_service_server::OpenRcaService,
};
use futures::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use tokio::{
    sync::watch,
    time::{self, Instant, MissedTickBehavior},
};
use tokio_stream::wrappers::IntervalStream;
use tonic::{Request, Response, Status};

use crate::{Node, node::Phase};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// The time constant of the averages.
const SMOOTHING: Duration = Duration::from_secs(2);
/// An average that has sunk below this is reported as 0.
const NEGLIGIBLE: f64 = 1e-6;
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);
/// Envoy reads these too, and a function must not steer it.
static OTHER_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("endpoint-load-metrics"),
    HeaderName::from_static("endpoint-load-metrics-json"),
];

#[derive(Clone)]
pub(crate) struct LoadReports {
    node: Node,
    latest: watch::Receiver<(OrcaLoadReport, HeaderValue)>,
}

impl LoadReports {
    pub(crate) fn start(node: &Node) -> Self {
        let (sender, latest) = watch::channel(with_header(OrcaLoadReport::default()));
        let node = node.clone();
        tokio::spawn(take_samples(node.clone(), sender));
        Self { node, latest }
    }

    pub(crate) fn attach(&self, headers: &mut HeaderMap) {
        for name in &OTHER_HEADERS {
            headers.remove(name);
        }
        let report = self.latest.borrow().1.clone();
        headers.insert(const { HeaderName::from_static(HEADER) }, report);
    }
}

async fn take_samples(node: Node, reports: watch::Sender<(OrcaLoadReport, HeaderValue)>) {
    let (mut last, mut last_time) = (node.tally(), Instant::now());
    let mut report = OrcaLoadReport::default();
    while !reports.is_closed() {
        time::sleep(SAMPLE_INTERVAL).await;
        let (tally, demand, elapsed) = (node.tally(), node.demand(), last_time.elapsed());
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

#[tonic::async_trait]
impl OpenRcaService for LoadReports {
    type StreamCoreMetricsStream = BoxStream<'static, Result<OrcaLoadReport, Status>>;

    async fn stream_core_metrics(
        &self,
        request: Request<OrcaLoadReportRequest>,
    ) -> Result<Response<Self::StreamCoreMetricsStream>, Status> {
        let asked = request.into_inner().report_interval.unwrap_or_default();
        let seconds = Duration::from_secs(asked.seconds.try_into().unwrap_or(0));
        let nanos = Duration::from_nanos(asked.nanos.try_into().unwrap_or(0));
        let mut ticks = time::interval((seconds + nanos).clamp(SAMPLE_INTERVAL, LONGEST_INTERVAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (latest, mut phase) = (self.latest.clone(), self.node.phase());
        // An open stream would hold up the end of a drain.
        let closing = async move { Phase::reached(&mut phase, Phase::Closing).await };
        let stream = IntervalStream::new(ticks).map(move |_| Ok(latest.borrow().0.clone()));
        Ok(Response::new(stream.take_until(closing).boxed()))
    }
}
