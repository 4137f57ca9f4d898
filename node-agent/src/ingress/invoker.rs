//! Takes a call from its request to its response, whatever its dialect and its port.

use http::{Request, Response};
use tokio::sync::watch;
use tonic::body::Body;

use super::{
    access::Access,
    admission::{Admission, Caller},
    dialect::{Answer, Dialect},
    signature::Signature,
    upload::Upload,
};
use crate::{
    calls,
    common::{
        call::{Call, CallId},
        error::CallError,
        phase::Phase,
    },
    node::Node,
};

pub(super) struct Invoker {
    node: Node,
    access: Access,
    phase: watch::Receiver<Phase>,
    signature: Signature,
}

impl Invoker {
    pub(super) fn new(node: Node, access: Access, signature: Signature) -> Self {
        Self {
            phase: node.phase(),
            node,
            access,
            signature,
        }
    }

    /// Lets a call in and receives it whole, or records that it was turned away.
    pub(super) async fn read(
        &self,
        id: CallId,
        dialect: Dialect,
        request: Request<Upload>,
        by_host: Option<String>,
        caller: Caller<'_>,
    ) -> Result<Box<Call>, CallError> {
        let mut admission =
            Admission::new(id, caller, &self.access, self.node.buffers(), &self.phase);
        let call = dialect.read(request, by_host, &mut admission).await;
        call.inspect_err(|error| self.turn_away(id, admission.function(), error))
    }

    pub(super) fn turn_away(&self, id: CallId, function: &str, error: &CallError) {
        calls::turn_away(&self.node, id, function, error);
    }

    pub(super) async fn invoke(&self, call: Box<Call>, dialect: Dialect) -> Response<Body> {
        let (id, delivery) = (call.id, call.delivery);
        let response = (calls::invoke(&self.node, call).await).and_then(|(reply, recorder)| {
            let buffers = self.node.buffers();
            dialect.reply(
                Answer {
                    id,
                    delivery,
                    reply,
                    recorder,
                    buffers,
                },
                &self.signature,
            )
        });
        response.unwrap_or_else(|error| self.failure(id, dialect, &error))
    }

    pub(super) fn failure(
        &self,
        id: CallId,
        dialect: Dialect,
        error: &CallError,
    ) -> Response<Body> {
        dialect.failure(error, id, &self.signature)
    }
}
