//! Streams load reports to balancers that ask for them out of band.

use std::time::Duration;

use corelane_proto::orca::{
    OrcaLoadReport, OrcaLoadReportRequest, open_rca_service_server::OpenRcaService,
};
use futures::{StreamExt, stream::BoxStream};
use tokio::{
    sync::watch,
    time::{self, MissedTickBehavior},
};
use tokio_stream::wrappers::IntervalStream;
use tonic::{Request, Response, Status};

use crate::{common::phase::Phase, observe::LoadReports};

const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

pub(super) struct OrcaService {
    pub(super) reports: LoadReports,
    pub(super) phase: watch::Receiver<Phase>,
}

#[tonic::async_trait]
impl OpenRcaService for OrcaService {
    type StreamCoreMetricsStream = BoxStream<'static, Result<OrcaLoadReport, Status>>;

    async fn stream_core_metrics(
        &self,
        request: Request<OrcaLoadReportRequest>,
    ) -> Result<Response<Self::StreamCoreMetricsStream>, Status> {
        let asked = request.into_inner().report_interval.unwrap_or_default();
        let seconds = Duration::from_secs(asked.seconds.try_into().unwrap_or(0));
        let nanos = Duration::from_nanos(asked.nanos.try_into().unwrap_or(0));
        let mut ticks =
            time::interval((seconds + nanos).clamp(LoadReports::SAMPLE_INTERVAL, LONGEST_INTERVAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (reports, mut phase) = (self.reports.clone(), self.phase.clone());
        // An open stream would hold up the end of a drain.
        let closing = async move { Phase::reached(&mut phase, Phase::Closing).await };
        let stream = IntervalStream::new(ticks).map(move |_| Ok(reports.latest()));
        Ok(Response::new(stream.take_until(closing).boxed()))
    }
}
