//! Functions that are HTTP servers on `$PORT`.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use corelane_crds::{PORT, Revision};
use corelane_sandbox::{Image, Sandbox};
use http::{Response, Uri, header::TRANSFER_ENCODING};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::{
    Fault,
    connection::{Connection, SendError},
    variable,
};
use crate::{
    call::{Call, FunctionRequest, Head},
    headers,
};

/// After longer, the function's keep-alive timer may fire just as it thaws.
const MAX_IDLE: Duration = Duration::from_millis(50);

pub(super) fn environment(revision: &Revision) -> Vec<(&'static str, String)> {
    vec![
        ("PORT", PORT.to_string()),
        // OpenFaaS's watchdog reads this one.
        ("port", PORT.to_string()),
        ("K_SERVICE", revision.name.clone()),
        ("K_CONFIGURATION", revision.name.clone()),
        ("K_REVISION", format!("{}-{}", revision.name, revision.id)),
    ]
}

/// OpenFaaS's watchdog listens before the server behind it does, and fails calls until then.
pub(super) fn port_behind_watchdog(revision: &Revision, image: &Image) -> Option<u16> {
    let variable = |name| variable(revision, image, name);
    let url = variable("http_upstream_url").or(variable("upstream_url"))?;
    let url = url.parse::<Uri>().ok()?;
    let is_inside = variable("mode") == Some("http") && url.host() == Some("127.0.0.1");
    url.port_u16().filter(|_| is_inside)
}

/// Nothing announces a new listener, so we knock, at 2% of the time waited so far.
pub(super) async fn await_port(sandbox: &Sandbox, port: u16) {
    let began = Instant::now();
    while sandbox.connect(port).await.is_err() {
        let pause = (began.elapsed() / 50).min(Duration::from_millis(50));
        tokio::time::sleep(pause.max(Duration::from_millis(1))).await;
    }
}

pub(crate) struct Server {
    sandbox: Arc<Sandbox>,
    /// Newest last. There are never more than it has served calls at once.
    idle: Mutex<Vec<(Box<Connection>, Instant)>>,
    /// Whether it has closed a connection early and unannounced, as it might under a request.
    hangs_up: AtomicBool,
    /// Whether it has been given the time to do so.
    is_tried: AtomicBool,
}

impl Server {
    pub(super) async fn await_listening(sandbox: &Arc<Sandbox>) -> Arc<Self> {
        loop {
            await_port(sandbox, PORT).await;
            sandbox.finish_starting().await;
            if sandbox.connect(PORT).await.is_ok() {
                break;
            }
        }
        Arc::new(Self {
            sandbox: sandbox.clone(),
            idle: Mutex::default(),
            hangs_up: AtomicBool::new(false),
            is_tried: AtomicBool::new(false),
        })
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        mut call: Box<Call>,
    ) -> Result<(Head, ReplyBody), Fault> {
        match self.exchange(mem::take(&mut call.request)).await {
            Ok(reply) => Ok(reply),
            Err(SendError::Unsent(request)) => {
                call.request = *request;
                Err(Fault::Unsent(call))
            }
            Err(SendError::Broken(error)) => Err(error.into()),
        }
    }

    pub(super) async fn exchange(
        self: &Arc<Self>,
        mut request: FunctionRequest,
    ) -> Result<(Head, ReplyBody), SendError> {
        if let Some(mut connection) = self.take_idle().await {
            let outcome = connection.send(request).await;
            if outcome.is_err() {
                self.hangs_up.store(true, Ordering::Relaxed);
            }
            match outcome {
                Err(SendError::Unsent(unsent)) => request = *unsent,
                outcome => return Ok(self.reply(outcome?, connection)),
            }
        }
        let Ok(mut connection) = Connection::open(&self.sandbox).await else {
            return Err(SendError::Unsent(Box::new(request)));
        };
        Ok(self.reply(connection.send(request).await?, connection))
    }

    /// A request that crosses the function's closing is lost, since it may have been read.
    async fn take_idle(&self) -> Option<Box<Connection>> {
        let (connection, since) = {
            let mut idle = self.idle.lock();
            let stale = idle.partition_point(|(_, since)| since.elapsed() >= MAX_IDLE);
            idle.drain(..stale);
            idle.pop()?
        };
        if !self.is_tried.swap(true, Ordering::Relaxed) {
            self.sandbox.rest().await;
        }
        if !connection.is_quiet() {
            self.hangs_up.store(true, Ordering::Relaxed);
            return None;
        }
        (since.elapsed() < MAX_IDLE).then_some(connection)
    }

    /// A crash closes a connection too, but then the port closes as well.
    async fn lives_on(&self) -> bool {
        self.sandbox.rest().await;
        self.sandbox.connect(PORT).await.is_ok()
    }

    fn reply(
        self: &Arc<Self>,
        response: Response<Incoming>,
        connection: Box<Connection>,
    ) -> (Head, ReplyBody) {
        let (head, body) = response.into_parts();
        let (status, mut headers) = (head.status, head.headers);
        let is_framed =
            body.size_hint().exact().is_some() || headers.contains_key(TRANSFER_ENCODING);
        headers::keep_end_to_end(&mut headers);
        let body = ReplyBody {
            body,
            is_framed,
            connection: Some(connection),
            server: self.clone(),
        };
        (Head { status, headers }, body)
    }
}

pub(crate) struct ReplyBody {
    body: Incoming,
    /// Whether anything but the connection's closing marks its end.
    is_framed: bool,
    /// `None` once the body has ended.
    connection: Option<Box<Connection>>,
    server: Arc<Server>,
}

impl ReplyBody {
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        if self.body.is_end_stream() {
            self.release_connection();
        }
        while let Some(connection) = &mut self.connection {
            match connection.drive(self.body.frame()).await.transpose()? {
                Some(frame) if frame.is_data() => {
                    if self.body.is_end_stream() {
                        self.release_connection();
                    }
                    return Ok(frame.into_data().ok());
                }
                Some(_trailers) => {}
                None => self.release_connection(),
            }
        }
        if !self.is_framed && !self.server.lives_on().await {
            return Err(Fault::Broken("it stopped listening mid-reply".to_owned()));
        }
        Ok(None)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_framed && self.connection.is_none()
    }

    fn release_connection(&mut self) {
        let is_trusted = !self.server.hangs_up.load(Ordering::Relaxed);
        let reusable = self
            .connection
            .take()
            .filter(|it| is_trusted && it.is_open());
        let mut idle = self.server.idle.lock();
        idle.extend(reusable.map(|connection| (connection, Instant::now())));
    }
}
