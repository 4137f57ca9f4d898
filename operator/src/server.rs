//! Where agents connect.

mod session;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::Context;
use corelane_proto::{
    control::{
        self, KEEP_ALIVE, MAX_MESSAGE_BYTES,
        control_server::{Control, ControlServer},
    },
    header,
};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, mpsc, watch},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use self::session::Agent;
use crate::{
    cluster::{Certificate, Cluster},
    leader::{Handle, Session},
};

/// Anybody can connect, and must not be able to flood the API server through us.
const PARALLEL_REVIEWS: usize = 4;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

struct Service {
    cluster: Cluster,
    leader: watch::Receiver<Option<Handle>>,
    reviews: Semaphore,
    sessions: AtomicU64,
}

pub(crate) async fn serve(
    listener: TcpListener,
    certificate: Certificate,
    cluster: &Cluster,
    leader: watch::Receiver<Option<Handle>>,
) -> anyhow::Result<()> {
    let service = Service {
        cluster: cluster.clone(),
        leader,
        reviews: Semaphore::new(PARALLEL_REVIEWS),
        sessions: AtomicU64::new(0),
    };
    let identity = Identity::from_pem(certificate.chain, certificate.key);
    Server::builder()
        .tls_config(
            ServerTlsConfig::new()
                .identity(identity)
                .timeout(HANDSHAKE_TIMEOUT),
        )
        .context("cannot use the certificate: delete its Secret to get a new one")?
        .http2_keepalive_interval(Some(KEEP_ALIVE))
        .http2_keepalive_timeout(Some(KEEP_ALIVE))
        .max_concurrent_streams(1)
        .add_service(ControlServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?;
    Ok(())
}

#[tonic::async_trait]
impl Control for Service {
    type SyncStream = ReceiverStream<Result<control::Config, Status>>;

    async fn sync(
        &self,
        request: Request<Streaming<control::Report>>,
    ) -> Result<Response<Self::SyncStream>, Status> {
        let leader = self.leader.borrow().clone();
        let leader = leader.ok_or_else(|| Status::unavailable("this replica is standing by"))?;
        let text = |name| request.metadata().get(name)?.to_str().ok();
        let token = text("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let (Some(token), Some(node)) = (token, text(header::NODE)) else {
            return Err(Status::unauthenticated(
                "a token and a node name are required",
            ));
        };
        self.authenticate(token, node).await?;

        let agent = Agent {
            session: Session {
                node: node.into(),
                id: self.sessions.fetch_add(1, Ordering::Relaxed),
            },
            leader,
            cluster: self.cluster.clone(),
        };
        let token = token.to_owned();
        let (configs, stream) = mpsc::channel(1);
        tokio::spawn(agent.run(token, request.into_inner(), configs));
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

impl Service {
    async fn authenticate(&self, token: &str, node: &str) -> Result<(), Status> {
        let _turn = self.reviews.acquire().await;
        match self.cluster.refuse_token(token, node).await {
            Ok(None) => Ok(()),
            Ok(Some(refusal)) => Err(Status::unauthenticated(refusal)),
            Err(error) => {
                tracing::warn!("cannot review a token: {error}");
                Err(Status::unavailable(
                    "the API server cannot review the token",
                ))
            }
        }
    }
}
