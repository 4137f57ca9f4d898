//! The routes that one sandbox's runtime calls.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use corelane_access::accept;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{Notify, oneshot},
    task::JoinSet,
};

const PREFIX: &str = "/2018-06-01/runtime/";
/// An error's cause comes in a header of up to 1 MiB.
const MAX_HEAD_BYTES: usize = 1280 << 10;
const MAX_INIT_ERROR_BYTES: usize = 1 << 20;
/// A runtime needs one or two. The limit keeps a function from using up our memory.
const MAX_CONNECTIONS: usize = 8;

type Reply = Response<Full<Bytes>>;
type Initialised = Result<(), Bytes>;

pub(super) struct Api {
    state: Mutex<State>,
    offered: Notify,
}

struct State {
    /// Present until the runtime has finished its init, well or badly.
    init: Option<oneshot::Sender<Initialised>>,
    invocation: Option<Invocation>,
}

struct Invocation {
    id: String,
    /// Present until the runtime has fetched it.
    event: Option<Reply>,
    answer: oneshot::Sender<Posted>,
}

/// The runtime's answer to an invocation. It is acknowledged on drop.
pub(super) struct Posted {
    pub(super) request: Request<Incoming>,
    pub(super) is_error: bool,
    _received: oneshot::Sender<()>,
}

impl Api {
    pub(super) fn new() -> (Arc<Self>, oneshot::Receiver<Initialised>) {
        let (init, initialised) = oneshot::channel();
        let state = Mutex::new(State {
            init: Some(init),
            invocation: None,
        });
        let offered = Notify::new();
        (Arc::new(Self { state, offered }), initialised)
    }

    pub(super) fn offer(&self, id: String, event: Reply) -> oneshot::Receiver<Posted> {
        let (answer, posted) = oneshot::channel();
        let event = Some(event);
        self.state.lock().invocation = Some(Invocation { id, event, answer });
        self.offered.notify_waiters();
        posted
    }

    /// Takes the offer back, and says whether the runtime had yet to fetch it.
    pub(super) fn withdraw(&self) -> bool {
        let invocation = self.state.lock().invocation.take();
        invocation.is_some_and(|invocation| invocation.event.is_some())
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let (stream, _) = tokio::select! {
                accepted = accept(&listener), if connections.len() < MAX_CONNECTIONS => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let api = self.clone();
            let service = service_fn(move |request| api.clone().route(request));
            let mut server = http1::Builder::new();
            server.max_buf_size(MAX_HEAD_BYTES);
            connections.spawn(server.serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn route(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, Infallible> {
        let path = request
            .uri()
            .path()
            .strip_prefix(PREFIX)
            .unwrap_or_default();
        let parts: Vec<_> = path.split('/').take(4).collect();
        Ok(match (request.method(), &parts[..]) {
            (&Method::GET, ["invocation", "next"]) => self.next().await,
            (&Method::POST, ["invocation", id, kind @ ("response" | "error")]) => {
                let (id, is_error) = ((*id).to_owned(), *kind == "error");
                self.answer(&id, is_error, request).await
            }
            (&Method::POST, ["init", "error"]) => self.init_error(request).await,
            _ => refusal(StatusCode::NOT_FOUND, "NotFound"),
        })
    }

    async fn next(&self) -> Reply {
        if let Some(init) = self.state.lock().init.take() {
            let _ = init.send(Ok(()));
        }
        loop {
            let offered = self.offered.notified();
            if let Some(invocation) = &mut self.state.lock().invocation {
                // Handing it out again could run it twice.
                return invocation.event.take().unwrap_or_else(out_of_turn);
            }
            offered.await;
        }
    }

    async fn answer(&self, id: &str, is_error: bool, request: Request<Incoming>) -> Reply {
        let is_running = |it: &mut Invocation| it.id == id && it.event.is_none();
        let Some(invocation) = self.state.lock().invocation.take_if(is_running) else {
            return refusal(StatusCode::BAD_REQUEST, "InvalidRequestID");
        };
        let (received, acknowledged) = oneshot::channel();
        drop(invocation.answer.send(Posted {
            request,
            is_error,
            _received: received,
        }));
        let _ = acknowledged.await;
        accepted()
    }

    async fn init_error(&self, request: Request<Incoming>) -> Reply {
        let body = Limited::new(request.into_body(), MAX_INIT_ERROR_BYTES);
        let explanation = body.collect().await.unwrap_or_default().to_bytes();
        let Some(init) = self.state.lock().init.take() else {
            return out_of_turn();
        };
        let _ = init.send(Err(explanation));
        accepted()
    }
}

fn accepted() -> Reply {
    json(StatusCode::ACCEPTED, r#"{"status":"OK"}"#.to_owned())
}

fn out_of_turn() -> Reply {
    refusal(StatusCode::FORBIDDEN, "InvalidStateTransition")
}

fn refusal(status: StatusCode, kind: &str) -> Reply {
    let body = serde_json::json!({"errorType": kind, "errorMessage": status.canonical_reason()});
    json(status, body.to_string())
}

fn json(status: StatusCode, body: String) -> Reply {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    response
}
