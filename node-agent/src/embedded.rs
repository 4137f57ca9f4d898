//! A node with no port and no peers, on any [`Runtime`], for a program that calls it directly.

use std::io;

use bytes::Bytes;
use corelane_auth::Stream;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    calls,
    common::call::{CallId, Delivery},
    mesh::{Connector, Mesh},
    node::Node,
    resources::Resources,
};
pub use crate::{
    common::{
        call::{Call, Head},
        error::{CallError, StartFailure},
    },
    sandboxes::{Body, Plan, Runtime, Sandbox, protocol::Fault},
};

/// The node keeps time until the tasks are dropped.
pub fn start<R: Runtime>(runtime: R, resources: Resources) -> (Node<R>, JoinSet<()>) {
    let mesh = Mesh::new(NoPeers, "embedded".to_owned(), None);
    Node::start(runtime, resources, mesh, mpsc::unbounded_channel().0)
}

/// Calls `namespace/name`, and gives its whole reply.
pub async fn invoke<R: Runtime>(
    node: &Node<R>,
    function: &str,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, CallError> {
    let (id, request) = (CallId::new(), request.map(Full::new));
    let call = Call::new(id, function.to_owned(), request, None, Delivery::Whole)?;
    let (reply, _) = calls::invoke(node, call).await?;
    let mut response = Response::new(reply.payload);
    (*response.status_mut(), *response.headers_mut()) = (reply.head.status, reply.head.headers);
    Ok(response)
}

struct NoPeers;

impl Connector for NoPeers {
    fn connect<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<(Stream, HeaderMap)>> {
        async { Err(io::ErrorKind::Unsupported.into()) }.boxed()
    }
}
