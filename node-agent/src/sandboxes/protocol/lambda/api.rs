//! The routes that one sandbox's runtime calls.

use crate::sandboxes::protocol::END_GRACE;
use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use bytes::Bytes;
use corelane_auth::accept;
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

const PREFIX: &str = "/2018-06-01/";
/// An error's cause comes in a header of up to 1 MiB, and a stream's error in a trailer.
const MAX_HEAD_BYTES: usize = 1280 << 10;
const MAX_INIT_ERROR_BYTES: usize = 1 << 20;
/// A runtime needs one or two. The limit keeps a function from using up our memory.
const MAX_CONNECTIONS: usize = 8;

type Reply = Response<Full<Bytes>>;
type Initialised = Result<(), Bytes>;

pub(super) struct Api {
    state: Mutex<State>,
    /// Tells the requests for `/invocation/next` to look at the state again.
    changed: Notify,
    asked: Notify,
}

struct State {
    /// Present until the runtime has finished its init, well or badly.
    init: Option<oneshot::Sender<Initialised>>,
    /// Present from its offer until the runtime begins to answer.
    invocation: Option<Invocation>,
    /// Whether the runtime has asked for an invocation since it last got one.
    has_asked: bool,
    /// The longest that it has kept us waiting for that, once it has ended an invocation.
    longest_wait: Option<Duration>,
}

struct Invocation {
    id: String,
    event: Reply,
    stage: Stage,
    answer: oneshot::Sender<Posted>,
}

enum Stage {
    Offered,
    /// To a request that had been waiting on this connection. The runtime may have timed it out.
    Sent(Weak<Connection>),
    /// To a request that came after the offer, or to a runtime that has since tried to answer.
    Fetched,
}

/// Lives as long as one of the runtime's connections.
struct Connection(Arc<Api>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.changed.notify_waiters();
    }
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
            has_asked: false,
            longest_wait: None,
        });
        let api = Self {
            state,
            changed: Notify::new(),
            asked: Notify::new(),
        };
        (Arc::new(api), initialised)
    }

    pub(super) fn offer(&self, id: String, event: Reply) -> oneshot::Receiver<Posted> {
        let (answer, posted) = oneshot::channel();
        self.state.lock().invocation = Some(Invocation {
            id,
            event,
            stage: Stage::Offered,
            answer,
        });
        self.changed.notify_waiters();
        posted
    }

    /// Takes the offer back, and says whether the runtime had yet to fetch it.
    pub(super) fn withdraw(&self) -> bool {
        let invocation = self.state.lock().invocation.take();
        invocation.is_some_and(|invocation| matches!(invocation.stage, Stage::Offered))
    }

    pub(super) fn has_asked(&self) -> bool {
        self.state.lock().has_asked
    }

    /// Whether it has ended an invocation, and never worked on after a reply.
    pub(super) fn is_prompt(&self) -> bool {
        (self.state.lock().longest_wait).is_some_and(|it| it < END_GRACE)
    }

    pub(super) async fn asked_for_next(&self) {
        let (asked, began) = (self.asked.notified(), Instant::now());
        if !self.has_asked() {
            asked.await;
        }
        let longest = &mut self.state.lock().longest_wait;
        *longest = (*longest).max(Some(began.elapsed()));
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let (stream, _) = tokio::select! {
                accepted = accept(&listener), if connections.len() < MAX_CONNECTIONS => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let connection = Arc::new(Connection(self.clone()));
            let service = service_fn(move |request| {
                (connection.0.clone()).route(request, Arc::downgrade(&connection))
            });
            let mut server = http1::Builder::new();
            server.max_buf_size(MAX_HEAD_BYTES);
            server.max_header_size(MAX_HEAD_BYTES);
            connections.spawn(server.serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
        connection: Weak<Connection>,
    ) -> Result<Reply, Infallible> {
        let path = request
            .uri()
            .path()
            .strip_prefix(PREFIX)
            .unwrap_or_default();
        let parts: Vec<_> = path.split('/').take(5).collect();
        Ok(match (request.method(), &parts[..]) {
            (&Method::GET, ["ping"]) => Response::new("pong".into()),
            (&Method::GET, ["runtime", "invocation", "next"]) => self.next(connection).await,
            (&Method::POST, ["runtime", "invocation", id, kind @ ("response" | "error")]) => {
                let (id, is_error) = ((*id).to_owned(), *kind == "error");
                self.answer(&id, is_error, request).await
            }
            (&Method::POST, ["runtime", "init", "error"]) => self.init_error(request).await,
            (&Method::POST, _) => self.refuse_answer(StatusCode::NOT_FOUND, "NotFound"),
            _ => refusal(StatusCode::NOT_FOUND, "NotFound"),
        })
    }

    /// A runtime that drops a waiting request and asks again gets the event that went to that
    /// request. In no other case does an event go out twice, since its handler may have run.
    async fn next(&self, connection: Weak<Connection>) -> Reply {
        let found = {
            let mut state = self.state.lock();
            if let Some(init) = state.init.take() {
                let _ = init.send(Ok(()));
            }
            state.invocation.as_ref().map(|it| it.id.clone())
        };
        loop {
            let changed = self.changed.notified();
            {
                let state = &mut *self.state.lock();
                let is_fresh = state.invocation.as_ref().map(|it| &it.id) == found.as_ref();
                let is_due = |it: &&mut Invocation| match &it.stage {
                    Stage::Offered => true,
                    Stage::Sent(earlier) => is_fresh && earlier.strong_count() == 0,
                    Stage::Fetched => false,
                };
                if let Some(invocation) = state.invocation.as_mut().filter(is_due) {
                    invocation.stage = match is_fresh {
                        true => Stage::Fetched,
                        false => Stage::Sent(connection),
                    };
                    state.has_asked = false;
                    return invocation.event.clone();
                }
                state.has_asked = true;
            }
            self.asked.notify_waiters();
            changed.await;
        }
    }

    async fn answer(&self, id: &str, is_error: bool, request: Request<Incoming>) -> Reply {
        let is_running = |it: &mut Invocation| it.id == id && !matches!(it.stage, Stage::Offered);
        let running = self.state.lock().invocation.take_if(is_running);
        let Some(invocation) = running else {
            return self.refuse_answer(StatusCode::BAD_REQUEST, "InvalidRequestID");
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

    /// A runtime that tries to answer, however wrongly, has read its event.
    fn refuse_answer(&self, status: StatusCode, kind: &str) -> Reply {
        if let Some(invocation) = &mut self.state.lock().invocation
            && matches!(invocation.stage, Stage::Sent(_))
        {
            invocation.stage = Stage::Fetched;
        }
        refusal(status, kind)
    }

    async fn init_error(&self, request: Request<Incoming>) -> Reply {
        let body = Limited::new(request.into_body(), MAX_INIT_ERROR_BYTES);
        let explanation = body.collect().await.unwrap_or_default().to_bytes();
        let init = self.state.lock().init.take();
        let Some(init) = init else {
            return self.refuse_answer(StatusCode::FORBIDDEN, "InvalidStateTransition");
        };
        let _ = init.send(Err(explanation));
        accepted()
    }
}

fn accepted() -> Reply {
    json(StatusCode::ACCEPTED, r#"{"status":"OK"}"#.to_owned())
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
