//! The `Admin` service. Each method starts with `authorise`, naming the right that it needs.

use std::sync::Arc;

use corelane_access::Right;
use corelane_proto::{CallRecord, RecentCallsRequest, admin_server::Admin};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};

use super::{Peer, grpc::status};
use crate::{Access, Node, error::CallError};

const MAX_NAMESPACE_BYTES: usize = 63;

/// One namespace, or all if it is empty.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a>(pub(super) &'a str);

impl<'a> Scope<'a> {
    pub(super) fn new(namespace: &'a str) -> Result<Self, CallError> {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        match namespace.len() <= MAX_NAMESPACE_BYTES && namespace.bytes().all(is_allowed) {
            true => Ok(Self(namespace)),
            false => Err(CallError::malformed(
                "a namespace is up to 63 lower-case letters, digits and hyphens",
            )),
        }
    }

    pub(super) fn holds(self, function: &str) -> bool {
        self.0.is_empty() || function.split('/').next() == Some(self.0)
    }
}

/// Who sent a request, among its extensions.
#[derive(Clone)]
pub(super) struct Sender(pub(super) http::request::Parts, pub(super) Arc<Peer>);

#[derive(Clone)]
pub(super) struct Service {
    pub(super) node: Node,
    pub(super) access: Access,
}

impl Service {
    pub(super) async fn authorise<T>(
        &self,
        request: &Request<T>,
        right: Right<'_>,
    ) -> Result<(), Status> {
        let sender = request.extensions().get::<Sender>();
        let Sender(head, peer) = sender.ok_or_else(|| Status::internal("the sender is unknown"))?;
        let checked = self.access.check(head, peer, right).await;
        checked.map_err(|error| status(&error))
    }
}

#[tonic::async_trait]
impl Admin for Service {
    type RecentCallsStream = BoxStream<'static, Result<CallRecord, Status>>;

    async fn recent_calls(
        &self,
        request: Request<RecentCallsRequest>,
    ) -> Result<Response<Self::RecentCallsStream>, Status> {
        let scope = Scope::new(&request.get_ref().namespace).map_err(|error| status(&error))?;
        self.authorise(&request, Right::traces(scope.0)).await?;
        let records = self.node.recent_calls(|it| scope.holds(it)).await;
        Ok(Response::new(stream::iter(records).map(Ok).boxed()))
    }
}
