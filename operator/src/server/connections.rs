//! Serves each connection with whichever certificate is current.

use std::{convert::Infallible, future::pending, time::Duration};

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

use crate::{
    certificates::Certificates,
    lobby::{Lobby, Seat},
};

/// For the handshake and a valid token. An agent gives up no later.
const PATIENCE: Duration = Duration::from_secs(30);
/// How much a stranger can make us hold.
const WINDOW_BYTES: u32 = 256 << 10;

/// Among the extensions of each request.
#[derive(Clone, Default)]
pub(super) struct Welcome(CancellationToken);

impl Welcome {
    /// Lets the request's connection leave the lobby, and stay open.
    pub(super) fn give(&self) {
        self.0.cancel();
    }

    /// Returns only if it does not come in time.
    async fn missed(&self, seat: Seat) {
        if timeout(PATIENCE, self.0.cancelled()).await.is_ok() {
            drop(seat);
            pending().await
        }
    }
}

pub(super) async fn serve(
    listener: TcpListener,
    certificates: &Certificates,
    routes: Routes,
) -> Infallible {
    let mut lobby = Lobby::new();
    loop {
        let (stream, seat) = lobby.accept(&listener).await;
        let (tls, routes) = (certificates.serving().into(), routes.clone());
        tokio::spawn(async move {
            let welcome = Welcome::default();
            tokio::select! {
                _ = converse(stream, tls, routes, welcome.clone()) => {}
                () = welcome.missed(seat) => {}
            }
        });
    }
}

async fn converse(
    stream: TcpStream,
    tls: TlsAcceptor,
    routes: Routes,
    welcome: Welcome,
) -> anyhow::Result<()> {
    let stream = TokioIo::new(tls.accept(stream).await?);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(welcome.clone());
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
