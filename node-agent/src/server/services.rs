//! The gRPC services beside `Invoke`: health, reflection and admin.

use std::vec;

use corelane_proto::{
    CallRecord, RecentCallsRequest,
    admin_server::{self, Admin, AdminServer},
    invoker_server,
};
use futures::stream::{self, Iter};
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::sync::watch;
use tonic::{Status, body::Body, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

use crate::{Node, node::Phase};

pub(super) struct Services(Routes);

impl Services {
    pub(super) fn start(node: &Node) -> anyhow::Result<Self> {
        let (reporter, health) = tonic_health::server::health_reporter();
        tokio::spawn(report_health(reporter, node.phase()));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(corelane_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                // Lets tools print the details of an error.
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::new(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .add_service(AdminServer::new(node.clone()));
        Ok(Self(routes))
    }

    pub(super) async fn call(&self, request: Request<Incoming>, is_local: bool) -> Response<Body> {
        let service = request.uri().path().split('/').nth(1);
        if service == Some(admin_server::SERVICE_NAME) && !is_local {
            let advice = "admin calls are taken on loopback only: use kubectl port-forward";
            return Status::permission_denied(advice).into_http();
        }
        let Ok(response) = self.0.clone().oneshot(request).await;
        response
    }
}

async fn report_health(reporter: HealthReporter, mut phase: watch::Receiver<Phase>) {
    loop {
        let status = match *phase.borrow_and_update() {
            Phase::Ready => ServingStatus::Serving,
            _ => ServingStatus::NotServing,
        };
        for service in ["", invoker_server::SERVICE_NAME] {
            reporter.set_service_status(service, status).await;
        }
        if phase.changed().await.is_err() {
            return;
        }
    }
}

#[tonic::async_trait]
impl Admin for Node {
    type RecentCallsStream = Iter<vec::IntoIter<Result<CallRecord, Status>>>;

    async fn recent_calls(
        &self,
        _: tonic::Request<RecentCallsRequest>,
    ) -> Result<tonic::Response<Self::RecentCallsStream>, Status> {
        let records: Vec<_> = self.recent_calls().into_iter().map(Ok).collect();
        Ok(tonic::Response::new(stream::iter(records)))
    }
}
