//! The node's one port: gRPC and HTTP calls, probes, health and reflection.

pub(crate) mod access;
mod activity;
mod client;
mod connection;
mod dialect;
mod download;
mod head;
mod http1;
mod limits;
mod metered;
mod outbound;

mod port;
mod request;
mod router;
mod server;
mod services;
mod target;
mod upload;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use http::{HeaderMap, HeaderValue, request::Parts};
use hyper_util::{rt::TokioExecutor, server::conn::auto};
use tokio::sync::watch;

pub use self::limits::Limits;
use self::{
    access::{Access, AdmittedBy},
    client::Client,
    limits::Quotas,
    services::Services,
};
use crate::{
    common::{call::CallId, error::CallError, headers::names, phase::Phase},
    node::Node,
    observe::LoadReports,
};

pub(crate) struct Server {
    node: Node,
    phase: watch::Receiver<Phase>,
    node_name: String,
    node_header: HeaderValue,
    access: Access,
    limits: Limits,
    protocols: auto::Builder<TokioExecutor>,
    /// What sandboxes hold through their doors.
    outbound: Arc<Quotas>,
    services: Services,
    reports: LoadReports,
}

impl Server {
    pub(crate) fn new(
        node: Node,
        node_name: String,
        access: Access,
        limits: Limits,
    ) -> anyhow::Result<Arc<Self>> {
        let sampled = node.clone();
        let reports = LoadReports::start(move || sampled.inspect().demand());
        Ok(Arc::new(Self {
            node_header: (node_name.parse())
                .map_err(|_| anyhow::anyhow!("the node name {node_name:?} is not plain text"))?,
            services: Services::start(&node, &access, &reports)?,
            reports,
            protocols: connection::protocols(),
            outbound: Quotas::new(outbound::SHARED_CONNECTIONS),
            phase: node.phase(),
            node,
            node_name,
            access,
            limits,
        }))
    }

    /// A node with no configuration cannot know which functions are public.
    async fn admit(
        &self,
        head: &Parts,
        client: &Client,
        function: &str,
    ) -> Result<AdmittedBy, CallError> {
        match self.access.admit(head, client, function).await {
            Err(CallError::Refused(_)) if *self.phase.borrow() == Phase::Unconfigured => {
                Err(CallError::NotReady)
            }
            admitted => admitted.inspect(|_| client.is_admitted.store(true, Relaxed)),
        }
    }

    /// Says which call this was, where it ran unless a peer has said, and how busy we are.
    fn sign(&self, headers: &mut HeaderMap, call: CallId) {
        headers.insert(names::CALL_ID, call.into());
        (headers.entry(names::NODE)).or_insert_with(|| self.node_header.clone());
        self.reports.attach(headers);
    }
}
