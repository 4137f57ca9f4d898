//! The node's one port: gRPC and HTTP calls, probes, health and reflection.

mod aws;
mod download;
mod grpc;
mod http;
mod pages;
mod services;
#[cfg(test)]
mod tests;
mod upload;

use std::{convert::Infallible, sync::Arc, time::Duration};

use ::http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use corelane_proto::header;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::{conn::auto, graceful::GracefulShutdown},
};
use tokio::net::TcpListener;
use tonic::body::Body;

use self::services::Services;
use crate::{
    Node,
    call::{CallId, Delivery},
    headers::Peer,
    node::Phase,
};

/// Above the default queue: calls must wait in ours, where they are ordered, not in a client's.
const MAX_STREAMS: u32 = 16_384;
/// Many callers may give up at once, and that must not cost the others their connection.
const MAX_PENDING_RESETS: usize = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    node: Node,
    node_name: String,
    node_header: HeaderValue,
    services: Services,
}

impl Server {
    pub(crate) fn new(node: Node, node_name: String) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            node_header: (node_name.parse())
                .map_err(|_| anyhow::anyhow!("the node name {node_name:?} is not plain text"))?,
            services: Services::start(&node)?,
            node,
            node_name,
        }))
    }

    /// Serves until the node drains, and then until every connection has had its answers.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http2()
            .max_concurrent_streams(MAX_STREAMS)
            .max_pending_accept_reset_streams(MAX_PENDING_RESETS)
            .max_frame_size(256 << 10);
        let connections = GracefulShutdown::new();
        let mut phase = self.node.phase();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = Phase::reached(&mut phase, Phase::Draining) => break,
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let peer = Arc::new(Peer::new(peer.ip()));
            let server = self.clone();
            let service = service_fn(move |request| server.clone().route(request, peer.clone()));
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            tokio::spawn(connections.watch(connection.into_owned()));
        }
        drop(listener);
        connections.shutdown().await;
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> Result<Response<Body>, Infallible> {
        let content_type = request.headers().get(CONTENT_TYPE);
        let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        Ok(match request.uri().path() {
            path if path.starts_with(http::PREFIX) => self.http_call(request, &peer).await,
            path if path.starts_with(aws::PREFIX) => self.aws_call(request, &peer).await,
            grpc::INVOKE if is_grpc => self.grpc_call(request, &peer, Delivery::Whole).await,
            grpc::INVOKE_STREAM if is_grpc => {
                self.grpc_call(request, &peer, Delivery::Streamed).await
            }
            _ if is_grpc => self.services.call(request, peer.is_local).await,
            path => self.page(path, &peer),
        })
    }

    /// Says which call this was, and where.
    fn sign(&self, headers: &mut HeaderMap, call: CallId) {
        headers.insert(header::CALL_ID, call.into());
        headers.insert(header::NODE, self.node_header.clone());
    }
}
