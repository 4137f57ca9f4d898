//! The `Admin` service. Each method starts with `authorise`, naming the right that it needs.

use std::sync::Arc;

use corelane_auth::Right;
use corelane_model::names;
use corelane_proto::{
    CallRecord, ExplainRequest, ExplainResponse, Explanation, NodeSnapshot, Output,
    RecentCallsRequest, SnapshotRequest, admin_server::Admin,
};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Code, Request, Response, Status};

use super::redaction;
use crate::{
    common::{
        call::{CallId, micros, namespace_of},
        error::CallError,
    },
    ingress::{access::Access, client::Client, dialect::grpc::status},
    node::Node,
    observe::FoundCall,
};

/// One namespace, or all if it is empty.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a>(pub(super) &'a str);

impl<'a> Scope<'a> {
    pub(super) fn new(namespace: &'a str) -> Result<Self, CallError> {
        match namespace.is_empty() || names::label(namespace).is_ok() {
            true => Ok(Self(namespace)),
            false => Err(CallError::malformed(
                "a namespace is up to 63 lower-case letters, digits and hyphens",
            )),
        }
    }

    pub(super) fn holds(self, function: &str) -> bool {
        self.0.is_empty() || namespace_of(function) == self.0
    }
}

/// Who sent a request, among its extensions.
#[derive(Clone)]
pub(super) struct Sender(pub(super) http::request::Parts, pub(super) Arc<Client>);

impl Sender {
    pub(super) fn of<T>(request: &Request<T>) -> Result<&Self, Status> {
        let sender = request.extensions().get();
        sender.ok_or_else(|| Status::internal("the sender is unknown"))
    }

    /// Once it has shown a right, its connection counts as admitted.
    pub(super) async fn check(&self, access: &Access, right: Right<'_>) -> Result<(), CallError> {
        let Self(head, client) = self;
        access.check(head, client.channel(), right).await?;
        client.note_admitted();
        Ok(())
    }
}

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
        let checked = Sender::of(request)?.check(&self.access, right).await;
        checked.map_err(|error| status(&error))
    }

    /// `None` as well for a call that the asker may not see.
    async fn explanation(
        &self,
        request: &Request<ExplainRequest>,
    ) -> Result<Option<Explanation>, Status> {
        let may_be_partial = self.access.tells_namespaces_apart();
        let sees_all = match self.authorise(request, Right::traces("")).await {
            Ok(()) => true,
            Err(refusal) if may_be_partial && refusal.code() == Code::PermissionDenied => false,
            Err(refusal) => return Err(refusal),
        };
        let id = CallId::given(&request.get_ref().call_id).map_err(|error| status(&error))?;
        let Some(found) =
            FoundCall::look_up(self.node.observer(), id, self.node.inspect().begun_calls()).await
        else {
            return Ok(None);
        };
        let own = namespace_of(found.function()).to_owned();
        if !sees_all && !self.may_trace(request, &own).await {
            return Ok(None);
        }
        let mut call = found
            .explain(self.node.inspect().waiting(found.function()))
            .await;
        call.output = self.output(request, &found).await;
        let mut seen = vec![own];
        let evicted = call.made_room.as_ref().map(|it| namespace_of(&it.function));
        for namespace in redaction::namespaces(&call.rivals)
            .into_iter()
            .chain(evicted)
        {
            if !sees_all && self.may_trace(request, namespace).await {
                seen.push(namespace.to_owned());
            }
        }
        // A deleted function is in none.
        let may_see = |namespace: &str| {
            !namespace.is_empty() && (sees_all || seen.iter().any(|it| it == namespace))
        };
        call.rivals = redaction::sum_up(call.rivals, may_see);
        call.made_room = call.made_room.map(|it| redaction::made_room(it, may_see));
        Ok(Some(call))
    }

    async fn output<T>(&self, request: &Request<T>, found: &FoundCall) -> Option<Output> {
        let output = found
            .output(|| self.node.inspect().secrets(found.function()))
            .await?;
        let checked = self.authorise(request, Right::logs(found.function())).await;
        let withheld = Output {
            is_withheld: true,
            ..Output::default()
        };
        Some(checked.map_or(withheld, |()| output))
    }

    /// A check that fails counts as a refusal, since its error would tell that there is a call.
    async fn may_trace<T>(&self, request: &Request<T>, namespace: &str) -> bool {
        Scope::new(namespace).is_ok()
            && (self.authorise(request, Right::traces(namespace)).await).is_ok()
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
        let records = self
            .node
            .observer()
            .recent_calls(|it| scope.holds(it))
            .await;
        Ok(Response::new(stream::iter(records).map(Ok).boxed()))
    }

    async fn explain(
        &self,
        request: Request<ExplainRequest>,
    ) -> Result<Response<ExplainResponse>, Status> {
        Ok(Response::new(ExplainResponse {
            call: self.explanation(&request).await?,
            node: self.node.mesh().node_name().to_owned(),
            remembered_micros: micros(self.node.observer().remembered()),
        }))
    }

    async fn snapshot(
        &self,
        request: Request<SnapshotRequest>,
    ) -> Result<Response<NodeSnapshot>, Status> {
        let scope = Scope::new(&request.get_ref().namespace).map_err(|error| status(&error))?;
        self.authorise(&request, Right::status(scope.0)).await?;
        let most = match request.get_ref().max_functions {
            0 => usize::MAX,
            most => most as usize,
        };
        Ok(Response::new(NodeSnapshot {
            node: self.node.mesh().node_name().to_owned(),
            ..self
                .node
                .inspect()
                .snapshot(|it| scope.holds(it), most)
                .await
        }))
    }
}
