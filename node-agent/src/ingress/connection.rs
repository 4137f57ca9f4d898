//! One connection, from its handshake to its close.

use std::{
    convert::Infallible,
    future::pending,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use http::{
    HeaderValue, Method, Request, Response, Version,
    header::{CONNECTION, CONTENT_LENGTH},
};
use http_body::Body as _;
use hyper::service::service_fn;
use hyper_util::{rt::TokioExecutor, server::conn::auto::Builder};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{sleep, timeout},
};
use tonic::body::Body;

use super::{
    access::Access,
    activity::Activity,
    client::Client,
    http1,
    limits::{Limits, MAX_FRAME_BYTES, MAX_HEAD_BYTES},
    metered::Metered,
    router::Router,
};
use crate::common::{inline::Inline, phase::Phase};

/// Above the default queue: calls must wait in ours, where they are ordered, not in a client's.
const MAX_STREAMS: u32 = 16_384;
/// Many callers may give up at once, and that must not cost the others their connection.
const MAX_PENDING_RESETS: usize = 4096;
const STREAM_BUFFER_BYTES: usize = 128 << 10;
/// What a caller gets to answer our GOAWAY, or to finish its handshake as we close.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
/// How long an HTTP/1.1 connection must have been silent before a drain closes it.
const LINGER: Duration = Duration::from_secs(1);

fn protocols() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEAD_BYTES as usize);
    builder
        .http2()
        .max_header_list_size(MAX_HEAD_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_PENDING_RESETS)
        .max_send_buf_size(STREAM_BUFFER_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    builder
}

/// Serves each connection that the port accepts.
pub(super) struct Connections {
    router: Arc<Router>,
    access: Access,
    limits: Limits,
    phase: watch::Receiver<Phase>,
    protocols: Builder<TokioExecutor>,
}

impl Connections {
    pub(super) fn new(
        router: Router,
        access: Access,
        limits: Limits,
        phase: watch::Receiver<Phase>,
    ) -> Self {
        Self {
            router: Arc::new(router),
            access,
            limits,
            phase,
            protocols: protocols(),
        }
    }

    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream, activity: Arc<Activity>) {
        let _ = stream.set_nodelay(true);
        let meter = |stream| Metered::new(stream, activity.clone());
        let opening = timeout(self.limits.header_timeout, self.access.open(stream, meter));
        let opened = tokio::select! {
            opened = Box::pin(opening) => opened.unwrap_or_else(|late| Err(late.into())),
            () = async { self.closing().await; sleep(CLOSE_GRACE).await } => return,
        };
        let (stream, channel) = match opened {
            Ok(opened) => opened,
            Err(error) => return tracing::debug!("a handshake failed: {error}"),
        };
        let expires = channel.expires();
        let client = Arc::new(Client::over(channel, Some(activity.clone())));
        let is_http2 = AtomicBool::new(false);
        let (transport, exchanges) = http1::adapt(stream);
        let service = service_fn(|request: Request<_>| {
            let exchange = exchanges.begin(&request);
            let is_head = request.method() == Method::HEAD;
            let is_http1 = request.version() < Version::HTTP_2;
            is_http2.store(!is_http1, Relaxed);
            let (connections, work) = (self.clone(), activity.begin_request());
            let response = (self.router.clone()).respond(request, client.clone(), activity.clone());
            response.map(move |mut response| {
                if is_http1 && *connections.phase.borrow() >= Phase::Draining {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(CONNECTION, close);
                }
                if is_head && !is_http1 {
                    omit_body(&mut response);
                }
                Ok::<_, Infallible>(exchange.answer(work.finish(response)))
            })
        });
        let mut connection = pin!((self.protocols).serve_connection(transport, service));

        let ending = async {
            tokio::select! {
                biased;
                () = self.time_to_close(&activity, &is_http2) => false,
                () = expiry(expires) => false,
                () = activity.abandoned(self.limits) => true,
            }
        };
        // This polls it only when it was itself woken, and not with every request.
        let mut ending = FuturesUnordered::from_iter([ending]);
        let ended = 'serving: {
            let is_abandoned = tokio::select! {
                biased;
                ended = Inline::new(&mut connection) => break 'serving ended,
                is_abandoned = ending.select_next_some() => is_abandoned,
            };
            connection.as_mut().graceful_shutdown();
            if is_abandoned && let Ok(ended) = timeout(CLOSE_GRACE, &mut connection).await {
                break 'serving ended;
            }
            // A request that crossed our GOAWAY is served like any other.
            tokio::select! {
                biased;
                ended = connection => ended,
                () = activity.abandoned(self.limits) => return,
            }
        };
        if let Err(error) = ended {
            exchanges.explain(error).await;
        }
    }

    async fn closing(&self) {
        Phase::reached(&mut self.phase.clone(), Phase::Closing).await;
    }

    /// HTTP/2 has GOAWAY. An HTTP/1.1 client learns of the end only from a response, so its
    /// connection is closed under it only if it is silent.
    async fn time_to_close(&self, activity: &Activity, is_http2: &AtomicBool) {
        self.closing().await;
        while !is_http2.load(Relaxed) && activity.silence() < LINGER {
            sleep(LINGER / 10).await;
        }
    }
}

/// hyper does this for HEAD only in HTTP/1. An HTTP/2 client takes a body for a broken stream.
fn omit_body(response: &mut Response<Body>) {
    if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        *response.body_mut() = Body::empty();
    }
}

async fn expiry(time: Option<SystemTime>) {
    match time {
        Some(time) => sleep(time.duration_since(SystemTime::now()).unwrap_or_default()).await,
        None => pending().await,
    }
}
