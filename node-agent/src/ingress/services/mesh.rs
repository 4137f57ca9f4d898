//! Answers other agents. The server has checked that they are.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use bytes::Bytes;
use corelane_proto::mesh::{
    Answer, CallPart, Function, Located, Offers, ReplyPart, mesh_server::Mesh,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::time::{Instant, timeout};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    calls,
    common::{
        call::{Piece, Reply},
        error::CallError,
        limits::{MAX_PAYLOAD_BYTES, STALL_TIMEOUT},
    },
    ingress::download,
    mesh::wire,
    node::Node,
    observe::Recorder,
};

pub(super) struct MeshService(pub(super) Node);

/// Where a request came from.
#[derive(Clone, Copy)]
pub(super) struct RemoteAddress(pub(super) IpAddr);

type Parts = BoxStream<'static, ReplyPart>;

#[tonic::async_trait]
impl Mesh for MeshService {
    type RunStream = BoxStream<'static, Result<ReplyPart, Status>>;

    async fn exchange(&self, request: Request<Offers>) -> Result<Response<Answer>, Status> {
        let caller = request.extensions().get::<RemoteAddress>().copied();
        let mut offers = request.into_inner();
        if self.0.mesh().has_sent(&offers) {
            return Err(Status::failed_precondition("it is this node itself"));
        }
        // A node that listens on every address does not know which one we see.
        if let (Ok(address), Some(caller)) = (offers.sender.parse::<SocketAddr>(), caller)
            && address.ip().is_unspecified()
        {
            offers.sender = SocketAddr::new(caller.0, address.port()).to_string();
        }
        let answer = self.0.peers().consider(&offers);
        Ok(Response::new(Answer {
            load: answer.load.to_micros(),
            taken: answer.taken,
        }))
    }

    async fn locate(&self, request: Request<Function>) -> Result<Response<Located>, Status> {
        let here = self.0.peers().would_serve(request.get_ref());
        Ok(Response::new(Located { here }))
    }

    async fn run(
        &self,
        request: Request<Streaming<CallPart>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let mut first = ReplyPart {
            node: self.0.mesh().node_name().to_owned(),
            ..ReplyPart::default()
        };
        let outcome = self.take(request.into_inner()).await;
        let rest = outcome.and_then(|(reply, recorder)| self.unfold(reply, &recorder, &mut first));
        let rest = rest.unwrap_or_else(|error| {
            wire::encode_end(Err(error), &mut first);
            stream::empty().boxed()
        });
        let parts = stream::iter([first]).chain(rest).map(Ok);
        Ok(Response::new(parts.boxed()))
    }
}

impl MeshService {
    async fn take(&self, mut parts: Streaming<CallPart>) -> Result<(Reply, Recorder), CallError> {
        let broken = || CallError::NoPeer("the call did not arrive whole".to_owned());
        let mut next = async || match timeout(STALL_TIMEOUT, parts.message()).await {
            Ok(Ok(part)) => Ok(part),
            _ => Err(broken()),
        };
        let first = next().await?.ok_or_else(broken)?;
        let (call, since) = (first.call.ok_or_else(broken)?, Instant::now());
        if call.payload_bytes > MAX_PAYLOAD_BYTES as u64 {
            return Err(CallError::PayloadTooLarge);
        }
        let length = call.payload_bytes as usize;
        let mut room = self.0.buffers().upload(&call.function);
        if !room.try_reserve(length) {
            return Err(CallError::NoUploadRoom);
        }
        let mut payload = Vec::with_capacity(length);
        let mut data = Some(first.data);
        while let Some(bytes) = data.filter(|_| payload.len() <= length) {
            payload.extend_from_slice(&bytes);
            data = next().await?.map(|part| part.data);
        }
        if payload.len() != length {
            return Err(broken());
        }
        // The stream has buffers, and counts against the peer's quota of requests on their way in.
        drop((room, parts));
        let waited = Duration::from_micros(call.waited) + since.elapsed();
        let call = wire::decode_call(call, Bytes::from(payload), since)?;
        self.0.mesh().note_taken();
        calls::invoke_for_peer(&self.0, call, waited).await
    }

    /// Fills in the first part, and gives the others.
    fn unfold(
        &self,
        mut reply: Reply,
        recorder: &Recorder,
        first: &mut ReplyPart,
    ) -> Result<Parts, CallError> {
        let payload = std::mem::take(&mut reply.payload);
        let (data, rest) = match reply.rest.take() {
            Some(rest) => (payload, Some(rest)),
            None => download::spool(payload, reply.timings, recorder, self.0.buffers())?,
        };
        (first.head, first.data) = (Some(wire::encode_head(&reply)), data);
        let Some(rest) = rest else {
            wire::encode_end(Ok(reply.timings), first);
            return Ok(stream::empty().boxed());
        };
        Ok(download::pieces(Bytes::new(), rest).map(as_part).boxed())
    }
}

fn as_part(piece: Piece) -> ReplyPart {
    let mut part = ReplyPart::default();
    match piece {
        Piece::Data(data) => part.data = data,
        Piece::End(end) => wire::encode_end(end, &mut part),
    }
    part
}
