//! Where agents connect.

mod connections;
mod session;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use corelane_auth::Refusal;
use corelane_proto::{
    control::{
        self, CertificateRequest, IssuedCertificate, MAX_MESSAGE_BYTES,
        certificates_server::{self, CertificatesServer},
        control_server::{Control, ControlServer},
    },
    header,
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Extensions, Request, Response, Status, Streaming, metadata::MetadataMap, service::Routes,
};

use self::{connections::Authenticated, session::Agent};
use crate::{
    certificates::Certificates,
    cluster::{AgentTokens, Cluster},
    leader::{Handle, Session},
};

/// It is read before its sender is known.
const MAX_CERTIFICATE_REQUEST_BYTES: usize = 16 << 10;

struct Service {
    tokens: Arc<AgentTokens>,
    certificates: Arc<Certificates>,
    leader: watch::Receiver<Option<Handle>>,
    sessions: AtomicU64,
}

pub(crate) async fn serve(
    listener: TcpListener,
    certificates: Arc<Certificates>,
    cluster: &Cluster,
    leader: watch::Receiver<Option<Handle>>,
) -> anyhow::Result<()> {
    let service = Arc::new(Service {
        tokens: Arc::new(AgentTokens::new(cluster)),
        certificates: certificates.clone(),
        leader,
        sessions: AtomicU64::new(0),
    });
    let control = ControlServer::from_arc(service.clone());
    let issuer = CertificatesServer::from_arc(service);
    let routes = Routes::new(control.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(issuer.max_decoding_message_size(MAX_CERTIFICATE_REQUEST_BYTES));
    tokio::select! {
        never = connections::serve(listener, &certificates, routes.prepare()) => match never {},
        Err(error) = certificates.keep_fresh() => Err(error),
    }
}

#[tonic::async_trait]
impl Control for Service {
    type SyncStream = ReceiverStream<Result<control::Config, Status>>;

    async fn sync(
        &self,
        request: Request<Streaming<control::Report>>,
    ) -> Result<Response<Self::SyncStream>, Status> {
        let leader = self.leader()?;
        let (token, node) = self
            .authenticate(request.metadata(), request.extensions())
            .await?;
        let agent = Agent {
            session: Session {
                node: node.into(),
                id: self.sessions.fetch_add(1, Ordering::Relaxed),
            },
            leader,
            tokens: self.tokens.clone(),
        };
        let token = token.to_owned();
        let (configs, stream) = mpsc::channel(1);
        tokio::spawn(agent.run(token, request.into_inner(), configs));
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

#[tonic::async_trait]
impl certificates_server::Certificates for Service {
    async fn issue(
        &self,
        request: Request<CertificateRequest>,
    ) -> Result<Response<IssuedCertificate>, Status> {
        self.leader()?;
        let (_, node) = self
            .authenticate(request.metadata(), request.extensions())
            .await?;
        let issued = (self.certificates).for_agent(node, request.get_ref());
        (issued.map(Response::new)).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}

impl Service {
    fn leader(&self) -> Result<Handle, Status> {
        let leader = self.leader.borrow().clone();
        leader.ok_or_else(|| Status::unavailable("this replica is standing by"))
    }

    /// Gives the agent's token and node.
    async fn authenticate<'a>(
        &self,
        sent: &'a MetadataMap,
        connection: &Extensions,
    ) -> Result<(&'a str, &'a str), Status> {
        let text = |name| sent.get(name)?.to_str().ok();
        let token = text("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let (Some(token), Some(node)) = (token, text(header::NODE)) else {
            return Err(Status::unauthenticated(
                "a token and a node name are required",
            ));
        };
        match self.tokens.check(token, node).await {
            Ok(()) => {
                connection.get().into_iter().for_each(Authenticated::set);
                Ok((token, node))
            }
            Err(Refusal::Unauthenticated(cause)) => Err(Status::unauthenticated(cause)),
            Err(_) => Err(Status::unavailable(
                "the API server cannot review the token",
            )),
        }
    }
}
