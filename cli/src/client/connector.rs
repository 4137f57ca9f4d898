//! Opens connections to one node, for tonic and for hyper.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use corelane_access::{Dialer, Stream};
use corelane_proto::header::AUTHORIZATION;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request, Uri, uri::Authority};
use hyper_util::rt::TokioIo;
use tonic::{
    body::Body,
    transport::{self, Endpoint},
};
use tower::Service;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Connector {
    dialer: Dialer,
    address: Authority,
    /// What requests name, which a gateway routes by.
    pub(crate) origin: Uri,
    token: Option<HeaderValue>,
}

impl Connector {
    pub(super) fn new(
        dialer: Dialer,
        address: &Authority,
        token: Option<HeaderValue>,
    ) -> anyhow::Result<Self> {
        let scheme = if dialer.tls.is_some() {
            "https"
        } else {
            "http"
        };
        let named = dialer
            .server_name
            .as_ref()
            .and_then(|name| name.parse().ok());
        let origin = Uri::builder().scheme(scheme).path_and_query("/");
        Ok(Self {
            origin: origin
                .authority::<Authority>(named.unwrap_or(address.clone()))
                .build()?,
            address: address.clone(),
            dialer,
            token,
        })
    }

    pub(crate) fn show_token(&self, headers: &mut HeaderMap) {
        if let Some(token) = self.token.clone() {
            headers.insert(AUTHORIZATION, token);
        }
    }

    pub(super) async fn channel(&self) -> anyhow::Result<Channel> {
        let inner = self.endpoint().connect_with_connector(self.clone()).await?;
        Ok(Channel(inner, self.clone().into()))
    }

    /// tonic never dials this address, and would add TLS of its own to an https one.
    fn endpoint(&self) -> Endpoint {
        Endpoint::from_static("http://unused").origin(self.origin.clone())
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let (dialer, address) = (self.dialer.clone(), self.address.clone());
        Box::pin(async move {
            let stream = tokio::time::timeout(CONNECT_TIMEOUT, dialer.dial(address.as_str()));
            Ok(TokioIo::new(stream.await??))
        })
    }
}

/// One gRPC connection, whose requests show the token.
#[derive(Clone)]
pub(crate) struct Channel(transport::Channel, Arc<Connector>);

impl Channel {
    /// A further one to the same node, which connects when it is first used.
    pub(crate) fn another(&self) -> Self {
        let connector = Connector::clone(&self.1);
        Self(
            self.1.endpoint().connect_with_connector_lazy(connector),
            self.1.clone(),
        )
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
