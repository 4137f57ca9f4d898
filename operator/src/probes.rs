//! `/healthz`, `/readyz` and `/metrics`. A standby is ready too, or a rolling update could not finish.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, time};

use crate::{anonymous::AnonymousLimit, metrics};

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) async fn serve(listener: TcpListener, ready: Arc<AtomicBool>) -> Infallible {
    let limit = AnonymousLimit::new();
    loop {
        let (stream, permit) = limit.accept(&listener).await;
        let ready = ready.load(Ordering::Relaxed);
        let service = service_fn(move |request: Request<_>| async move {
            let (status, text) = match request.uri().path() {
                "/readyz" if !ready => (StatusCode::SERVICE_UNAVAILABLE, "no certificate yet\n"),
                "/readyz" | "/healthz" => (StatusCode::OK, "ok\n"),
                "/metrics" => {
                    let page =
                        Response::builder().header(CONTENT_TYPE, corelane_telemetry::CONTENT_TYPE);
                    return page.body(metrics::page());
                }
                _ => (StatusCode::NOT_FOUND, "not found\n"),
            };
            Response::builder().status(status).body(text.to_owned())
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _ = time::timeout(PATIENCE, connection).await;
            drop(permit);
        });
    }
}
