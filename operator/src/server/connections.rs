//! Serves each connection with whichever certificate is current.

use std::{convert::Infallible, future::pending, time::Duration};

use corelane_auth::Permit;
use corelane_proto::control::KEEP_ALIVE;
use http::Request;
use hyper::{
    body::Incoming,
    server::conn::http2,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{anonymous::AnonymousLimit, certificates::Certificates};

/// For the handshake and a valid token. An agent gives up no later.
const PATIENCE: Duration = Duration::from_secs(30);
/// How much an anonymous client can make us hold.
const WINDOW_BYTES: u32 = 256 << 10;

/// Among the extensions of each request.
#[derive(Clone, Default)]
pub(super) struct Authenticated(CancellationToken);

impl Authenticated {
    /// Frees the permit of the request's connection, and lets that stay open.
    pub(super) fn set(&self) {
        self.0.cancel();
    }

    /// Returns only if it does not come in time.
    async fn overdue(&self, permit: Permit) {
        if timeout(PATIENCE, self.0.cancelled()).await.is_ok() {
            drop(permit);
            pending().await
        }
    }
}

pub(super) async fn serve(
    listener: TcpListener,
    certificates: &Certificates,
    routes: Routes,
) -> Infallible {
    let limit = AnonymousLimit::new();
    loop {
        let (stream, permit) = limit.accept(&listener).await;
        let (tls, routes) = (certificates.serving().into(), routes.clone());
        tokio::spawn(async move {
            let authenticated = Authenticated::default();
            tokio::select! {
                _ = serve_one(stream, tls, routes, authenticated.clone()) => {}
                () = authenticated.overdue(permit) => {}
            }
        });
    }
}

async fn serve_one(
    stream: TcpStream,
    tls: TlsAcceptor,
    routes: Routes,
    authenticated: Authenticated,
) -> anyhow::Result<()> {
    let stream = TokioIo::new(tls.accept(stream).await?);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(authenticated.clone());
        routes.call(request)
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE)
        .max_concurrent_streams(3)
        .initial_connection_window_size(WINDOW_BYTES)
        .serve_connection(stream, service);
    Ok(connection.await?)
}
