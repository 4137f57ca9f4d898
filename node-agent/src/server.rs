//! The node's one port: gRPC and HTTP calls, probes, health and reflection.

mod activity;
mod admin;
mod aws;
mod connection;
mod door;
pub(crate) mod download;
#[cfg(test)]
mod fuzz;
mod grpc;
mod http;
mod limits;
mod listener;
mod pages;
mod peers;
mod port;
mod services;
mod strangers;
#[cfg(test)]
mod tests;
mod upload;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use ::http::{
    HeaderMap, HeaderValue, Request, Response, StatusCode, Version,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
    request::Parts,
};
use corelane_proto::header;
use hyper::body::Incoming;
use hyper_util::{rt::TokioExecutor, server::conn::auto};
use tokio::sync::watch;
use tonic::body::Body;

pub use self::limits::Limits;
pub(crate) use self::upload::Upload;
use self::{
    activity::Activity,
    connection::MAX_HEAD_BYTES,
    limits::{Resource, STREAM_OVERHEAD, Shares, head_bytes},
    services::Services,
};
use crate::{
    Access, Node,
    access::Pass,
    call::{CallId, Delivery},
    error::CallError,
    headers::Peer,
    load_report::LoadReports,
    node::Phase,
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
    doors: Arc<Shares>,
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
        let reports = LoadReports::start(&node);
        Ok(Arc::new(Self {
            node_header: (node_name.parse())
                .map_err(|_| anyhow::anyhow!("the node name {node_name:?} is not plain text"))?,
            services: Services::start(&node, &node_name, &access, &reports)?,
            reports,
            protocols: connection::protocols(),
            doors: Shares::new(door::SHARED_CONNECTIONS),
            phase: node.phase(),
            node,
            node_name,
            access,
            limits,
        }))
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        peer: &Arc<Peer>,
        activity: &Activity,
    ) -> Response<Body> {
        let target = request.uri().path_and_query();
        let bytes = head_bytes(request.headers()) + target.map_or(0, |it| it.as_str().len());
        let hold = activity.share.hold(Resource::Inbound, bytes);
        let is_over = hold.is_excessive() || activity.is_hoarding();
        let request = request.map(|body| Upload::new(body, hold));
        // hyper lets a longer one through if a single read brings its end.
        if bytes > STREAM_OVERHEAD + MAX_HEAD_BYTES as usize {
            let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
            return pages::text(status, "the request's headers are over 64Ki");
        }
        match is_over {
            true => over_share(&request),
            false => self.route(request, peer).await,
        }
    }

    async fn route(&self, request: Request<Upload>, peer: &Arc<Peer>) -> Response<Body> {
        let target = request.uri().path_and_query().cloned();
        let target = target.as_ref().map_or("/", |it| it.as_str());
        if let Some(function) = self.access.function_at(request.uri(), request.headers()) {
            return self.http_call(request, (&function, target), peer).await;
        }
        let is_grpc = is_grpc(request.headers());
        match request.uri().path() {
            path if path.starts_with(http::PREFIX) => {
                let (function, path) = http::split_target(target);
                self.http_call(request, (function, &path), peer).await
            }
            path if path.starts_with(aws::PREFIX) => self.aws_call(request, peer).await,
            grpc::INVOKE if is_grpc => self.grpc_call(request, peer, Delivery::Whole).await,
            grpc::INVOKE_STREAM if is_grpc => {
                self.grpc_call(request, peer, Delivery::Streamed).await
            }
            path if is_grpc && path.starts_with(peers::PREFIX) => {
                Box::pin(self.peer_call(request, peer)).await
            }
            _ if is_grpc => self.services.call(request, peer).await,
            _ => Box::pin(self.page(request, peer)).await,
        }
    }

    /// A node with no configuration cannot know which functions are public.
    async fn admit(&self, head: &Parts, peer: &Peer, function: &str) -> Result<Pass, CallError> {
        match self.access.admit(head, peer, function).await {
            Err(CallError::Refused(_)) if *self.phase.borrow() == Phase::Unconfigured => {
                Err(CallError::NotReady)
            }
            admitted => admitted.inspect(|_| peer.is_known.store(true, Relaxed)),
        }
    }

    /// Says which call this was, where it ran unless a peer has said, and how busy we are.
    fn sign(&self, headers: &mut HeaderMap, call: CallId) {
        headers.insert(header::CALL_ID, call.into());
        (headers.entry(header::NODE)).or_insert_with(|| self.node_header.clone());
        self.reports.attach(headers);
    }
}

fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE);
    content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

fn over_share(request: &Request<Upload>) -> Response<Body> {
    if is_grpc(request.headers()) {
        return grpc::status(&CallError::OverShare).into_http();
    }
    let mut response = http::failure(&CallError::OverShare);
    // A body would be one more thing for the caller to leave unread.
    if request.version() == Version::HTTP_2 {
        *response.body_mut() = Body::empty();
        response.headers_mut().insert(CONTENT_LENGTH, 0.into());
    }
    response
}
