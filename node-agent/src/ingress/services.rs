//! All that the port serves beside calls: pages, health, load reports, admin, and other agents.

mod admin;
mod exec;
mod logs;
mod mesh;
mod orca;
mod pages;
mod peers;
mod redaction;
mod streams;

use std::sync::Arc;

use corelane_proto::{
    admin_server::AdminServer,
    exec_server::{self, ExecServer},
    invoker_server,
    logs_server::LogsServer,
    orca::open_rca_service_server::OpenRcaServiceServer,
};
use http::{Request, Response};
use tokio::sync::watch;
use tonic::{body::Body, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

use self::{exec::ExecService, logs::LogsService, orca::OrcaService, pages::Pages, peers::Peers};
use super::{
    access::Access,
    client::Client,
    dialect::grpc::{compression, is_grpc},
    upload::Upload,
};
use crate::{common::phase::Phase, node::Node, observe::LoadReports};

/// Anybody may send these, on many streams at once.
const MAX_MESSAGE_BYTES: usize = 4096;

pub(super) struct Services {
    pages: Pages,
    peers: Peers,
    routes: Routes,
}

impl Services {
    pub(super) fn start(
        node: &Node,
        access: &Access,
        reports: &LoadReports,
    ) -> anyhow::Result<Self> {
        let (reporter, health) = tonic_health::server::health_reporter();
        tokio::spawn(report_health(reporter, node.phase()));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(corelane_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                // Lets tools print the details of an error.
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let admin = admin::Service {
            node: node.clone(),
            access: access.clone(),
        };
        let logs = LogsServer::new(LogsService::new(admin.clone()));
        let exec = ExecServer::new(ExecService::new(admin.clone()));
        let admin = AdminServer::new(admin);
        let (latest, older) = (reflection().build_v1()?, reflection().build_v1alpha()?);
        let orca = OpenRcaServiceServer::new(OrcaService {
            reports: reports.clone(),
            phase: node.phase(),
        });
        let routes = Routes::new(health.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(latest.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(older.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(orca.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(logs.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(exec.max_decoding_message_size(ExecService::MAX_MESSAGE_BYTES))
            .add_service(admin.max_decoding_message_size(MAX_MESSAGE_BYTES));
        Ok(Self {
            pages: Pages {
                node: node.clone(),
                access: access.clone(),
            },
            peers: Peers {
                node: node.clone(),
                access: access.clone(),
            },
            routes,
        })
    }

    pub(super) async fn respond(
        &self,
        request: Request<Upload>,
        client: &Arc<Client>,
    ) -> Response<Body> {
        if !is_grpc(request.headers()) {
            self.pages.respond(request, client.channel()).await
        } else if request.uri().path().starts_with(peers::PREFIX) {
            self.peers.respond(request, client).await
        } else {
            self.route(request, client).await
        }
    }

    async fn route(&self, request: Request<Upload>, client: &Arc<Client>) -> Response<Body> {
        let (mut head, upload) = request.into_parts();
        let sender = admin::Sender(head.clone(), client.clone());
        head.extensions.insert(sender);
        let limit = match head.uri.path().split('/').nth(1) {
            Some(exec_server::SERVICE_NAME) => ExecService::MAX_MESSAGE_BYTES,
            _ => MAX_MESSAGE_BYTES,
        };
        let body = compression::decompressed(&mut head.headers, upload.into_body(), limit);
        let Ok(mut response) = (self.routes.clone().oneshot(Request::from_parts(head, body))).await;
        compression::advertise(response.headers_mut());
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
