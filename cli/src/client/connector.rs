//! Opens connections to one agent, for tonic and for hyper.

use std::{
    fmt, io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use corelane_auth::{Dialer, Stream, tls};
use corelane_proto::header::AUTHORIZATION;
use futures::future::BoxFuture;
use http::{HeaderMap, Request, StatusCode, Uri, uri::Authority};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::{
    body::Body,
    transport::{self, Endpoint},
};
use tower::{Service, ServiceExt};

use crate::{
    cluster::{AgentPod, Token},
    exit::Exit,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Load balancers in front of API servers commonly drop what is silent for a minute.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Connector {
    dialer: Dialer,
    address: Authority,
    /// Reached by a port-forward, in place of the address.
    pod: Option<AgentPod>,
    /// What requests name, which a gateway routes by.
    pub(crate) origin: Uri,
    token: Option<Token>,
}

impl Connector {
    pub(super) fn new(
        dialer: Dialer,
        address: Authority,
        token: Option<Token>,
    ) -> anyhow::Result<Self> {
        let scheme = dialer.tls.as_ref().map_or("http", |_| "https");
        let named = (dialer.server_name.as_ref()).and_then(|name| name.parse().ok());
        let origin = Uri::builder().scheme(scheme).path_and_query("/");
        let origin = origin.authority::<Authority>(named.unwrap_or(address.clone()));
        Ok(Self {
            origin: origin.build()?,
            pod: None,
            address,
            dialer,
            token,
        })
    }

    pub(super) fn to_pod(&self, pod: AgentPod) -> Self {
        let pod = Some(pod);
        Self {
            pod,
            ..self.clone()
        }
    }

    pub(crate) fn show_token(&self, headers: &mut HeaderMap) {
        if let Some(token) = &self.token {
            headers.insert(AUTHORIZATION, token.read().clone());
        }
    }

    pub(super) async fn channel(&self) -> anyhow::Result<Channel> {
        // Dialled here, since tonic would bury the error.
        let first = Mutex::new(Some(self.dial().await?));
        let mut later = self.clone();
        let connect = tower::service_fn(move |uri| match first.lock().take() {
            Some(stream) => Box::pin(async { Ok(TokioIo::new(stream)) }),
            None => later.call(uri),
        });
        let inner = self.endpoint().connect_with_connector(connect).await?;
        Ok(Channel(inner, self.clone().into()))
    }

    async fn dial(&self) -> anyhow::Result<Stream> {
        let dial = async {
            let stream = match &self.pod {
                Some(pod) => pod.forward(&self.dialer, self.address.as_str()).await?,
                None => self.dialer.dial(self.address.as_str()).await,
            };
            stream.map_err(|error| match error.kind() {
                // What rustls makes of a certificate that it refuses.
                io::ErrorKind::InvalidData => {
                    Exit::Access.because(format!("{error}; check --ca and --server-name"))
                }
                _ => Exit::Retry.because(error),
            })
        };
        let silent = |_| Exit::Retry.because(format!("no answer in {CONNECT_TIMEOUT:?}"));
        timeout(CONNECT_TIMEOUT, dial).await.map_err(silent)?
    }

    /// tonic never dials this address, and would add TLS of its own to an https one.
    fn endpoint(&self) -> Endpoint {
        let endpoint = Endpoint::from_static("http://unused").origin(self.origin.clone());
        match self.pod {
            Some(_) => {
                (endpoint.http2_keep_alive_interval(PING_INTERVAL)).keep_alive_timeout(PING_TIMEOUT)
            }
            None => endpoint,
        }
    }
}

/// The node's name, or else the address.
impl fmt::Display for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pod = self.pod.as_ref();
        f.write_str(pod.map_or(self.address.as_str(), |pod| &pod.node))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = anyhow::Error;
    type Future = BoxFuture<'static, anyhow::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<anyhow::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let this = self.clone();
        Box::pin(async move { this.dial().await.map(TokioIo::new) })
    }
}

/// One gRPC connection, whose requests show the token.
#[derive(Clone)]
pub(crate) struct Channel(transport::Channel, Arc<Connector>);

impl Channel {
    /// A further one to the same node, which connects when it is first used.
    pub(crate) fn another(&self) -> Self {
        let connector = Connector::clone(&self.1);
        let inner = self.1.endpoint().connect_with_connector_lazy(connector);
        Self(inner, self.1.clone())
    }

    /// For HTTP/1.1 to the same node.
    pub(crate) fn http1(&self) -> Connector {
        let mut connector = Connector::clone(&self.1);
        if let Some(config) = &mut connector.dialer.tls {
            Arc::make_mut(config).alpn_protocols = vec![tls::HTTP1.into()];
        }
        connector
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.1.dialer.tls.is_some()
    }

    /// One of the agent's pages.
    pub(crate) async fn get(&self, path: &str) -> anyhow::Result<Bytes> {
        let request = Request::get(path).body(Body::empty())?;
        let (head, body) = self.clone().oneshot(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let exit = match head.status {
            StatusCode::OK => return Ok(body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Exit::Access,
            _ => Exit::Failed,
        };
        Err(exit.because(String::from_utf8_lossy(&body).trim()))
    }
}

impl Service<Request<Body>> for Channel {
    type Response = http::Response<Body>;
    type Error = transport::Error;
    type Future = transport::channel::ResponseFuture;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        self.1.show_token(request.headers_mut());
        self.0.call(request)
    }
}
