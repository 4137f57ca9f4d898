//! A node and its one peer, joined by a pipe.

use std::io;

use corelane_auth::Stream;
use corelane_proto::mesh::{
    Answer, CallPart, Function, Located, Offers, ReplyPart,
    mesh_server::{self, MeshServer},
};
use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::HeaderMap;
use hyper::{server::conn::http2::Builder, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{io::duplex, sync::mpsc, time::Instant};
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use super::*;
use crate::{
    calls::invoke_for_peer,
    mesh::{Connector, Directory, Mesh, wire},
};

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Sound,
    Unreachable,
    /// It takes an offer, and then does not start the call.
    Refusing,
    /// It starts the call, and its reply never comes.
    Lost,
}

/// Stands for the peer's ingress, for calls with no payload.
#[derive(Clone)]
struct Peer(Node<Fake>, Behaviour);

impl Connector for Peer {
    fn connect<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<(Stream, HeaderMap)>> {
        let connecting = async {
            if self.1 == Behaviour::Unreachable {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let ((near, far), server) = (duplex(1 << 16), MeshServer::new(self.clone()));
            let service = service_fn(move |request| server.clone().oneshot(request));
            let builder = Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(TokioIo::new(far), service));
            Ok((Box::new(near) as Stream, HeaderMap::new()))
        };
        connecting.boxed()
    }
}

#[tonic::async_trait]
impl mesh_server::Mesh for Peer {
    type RunStream = BoxStream<'static, Result<ReplyPart, Status>>;

    async fn exchange(&self, offers: Request<Offers>) -> Result<Response<Answer>, Status> {
        let answer = self.0.peers().consider(offers.get_ref());
        let (load, taken) = (answer.load.to_micros(), answer.taken);
        Ok(Response::new(Answer { load, taken }))
    }

    async fn locate(&self, function: Request<Function>) -> Result<Response<Located>, Status> {
        let here = self.0.peers().would_serve(function.get_ref());
        Ok(Response::new(Located { here }))
    }

    async fn run(
        &self,
        parts: Request<Streaming<CallPart>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let first = parts.into_inner().message().await?.unwrap();
        let call = wire::decode_call(first.call.unwrap(), first.data, Instant::now()).unwrap();
        let outcome = match self.1 {
            Behaviour::Refusing => Err(CallError::Draining),
            _ => invoke_for_peer(&self.0, call, Duration::ZERO).await,
        };
        if self.1 == Behaviour::Lost {
            return Err(Status::unavailable("the connection broke"));
        }
        let mut part = ReplyPart::default();
        let end = outcome.map(|(reply, _)| {
            (part.head, part.data) = (Some(wire::encode_head(&reply)), reply.payload);
            reply.timings
        });
        wire::encode_end(end, &mut part);
        Ok(Response::new(stream::iter([Ok(part)]).boxed()))
    }
}

/// Both nodes have `both`, and only the peer has `theirs`.
struct Pair {
    node: TestNode,
    peer: TestNode,
}

impl Pair {
    async fn start(behaviour: Behaviour) -> Self {
        let policy = NodePolicy {
            spill_over: true,
            ..policy(Strategy::Fifo)
        };
        let peer = TestNode::start(policy.clone(), [function("both"), function("theirs")]).await;
        let mesh = Mesh::new(Peer(peer.node.clone(), behaviour), "node".to_owned(), None);
        let (runtime, resources) = (Fake::default(), Resources::fixed(vec![0], 4 * MEMORY));
        let outbound = mpsc::unbounded_channel().0;
        let (node, timers) = Node::start(runtime.clone(), resources, mesh, outbound);
        let directory = Directory::standalone([("peer".to_owned(), "peer.invalid:1".to_owned())]);
        node.peers().edit_directory(|it| *it = directory);
        let node = TestNode {
            node,
            runtime,
            timers,
        };
        node.configure(policy, [function("both")]).await;
        Self { node, peer }
    }

    /// How many requests have reached a sandbox, on the node and on its peer.
    fn runs(&self) -> [usize; 2] {
        [&self.node, &self.peer].map(|it| it.runtime.requests().len())
    }

    async fn assert_no_leak(self) {
        self.peer.empty().await;
        drop(self.peer);
        self.node.assert_no_leak().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_to_the_peer_that_has_its_function() {
    let pair = Pair::start(Behaviour::Sound).await;
    assert_eq!(pair.node.reply("theirs", "/").await.payload, "v1");
    let unknown = pair.node.error("nobodys", "/").await;
    assert!(matches!(unknown, CallError::UnknownFunction(_)));
    assert_eq!(pair.runs(), [0, 1]);
    pair.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_forwards_a_call_and_waits_for_its_end() {
    let pair = Pair::start(Behaviour::Sound).await;
    pair.node.node.drain();
    let caller = pair.node.send(call("both", "/work/500"));
    until(|| pair.runs() == [0, 1]).await;
    pair.node.node.finish_work().await;
    assert_eq!(pair.peer.demand().tally.ended, 1);
    assert_eq!(reply(caller).await.timings.run, millis(500));
    pair.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_peer_does_not_start_runs_here() {
    for (behaviour, returned) in [(Behaviour::Unreachable, 0), (Behaviour::Refusing, 1)] {
        let pair = Pair::start(behaviour).await;
        pair.node.node.drain();
        pair.node.reply("both", "/").await;
        assert_eq!(pair.runs(), [1, 0]);
        assert_eq!(pair.node.node.mesh().counts().returned, returned);
        let recorded = pair.node.node.observer().recent_calls(|_| true).await;
        assert_eq!(recorded.len(), 1);
        pair.assert_no_leak().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_lost_peer_may_have_started_does_not_run_again() {
    let pair = Pair::start(Behaviour::Lost).await;
    pair.node.node.drain();
    let lost = pair.node.error("both", "/").await;
    assert!(matches!(lost, CallError::PeerLost(_)));
    assert_eq!(pair.runs(), [0, 1]);
    pair.assert_no_leak().await;
}
