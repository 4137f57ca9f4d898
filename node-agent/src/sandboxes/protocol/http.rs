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
use corelane_model::{PORT, Revision};
use corelane_sandbox::Sandbox;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::{
    connection::{Connection, SendError},
    fault::Fault,
    framing,
};
use crate::common::{
    call::{Call, FunctionRequest, Head},
    error::CallError,
    headers,
};

/// After longer, the function's keep-alive timer may fire just as it thaws.
const MAX_IDLE: Duration = Duration::from_millis(50);

pub(super) fn environment(revision: &Revision) -> Vec<(&'static str, String)> {
    vec![
        ("PORT", PORT.to_string()),
        ("K_SERVICE", revision.name.clone()),
        ("K_CONFIGURATION", revision.name.clone()),
        ("K_REVISION", format!("{}-{}", revision.name, revision.id)),
    ]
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
            Err(SendError::Failed(fault)) => Err(fault),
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
                outcome => return self.reply(outcome?, connection),
            }
        }
        let Ok(mut connection) = Connection::open(&self.sandbox).await else {
            return Err(SendError::Unsent(Box::new(request)));
        };
        self.reply(connection.send(request).await?, connection)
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
            self.sandbox.wait_until_idle().await;
        }
        if !connection.is_quiet() {
            self.hangs_up.store(true, Ordering::Relaxed);
            return None;
        }
        (since.elapsed() < MAX_IDLE).then_some(connection)
    }

    /// A crash closes a connection too, but then the port closes as well.
    async fn lives_on(&self) -> bool {
        self.sandbox.wait_until_idle().await;
        self.sandbox.connect(PORT).await.is_ok()
    }

    fn reply(
        self: &Arc<Self>,
        response: Response<Incoming>,
        connection: Box<Connection>,
    ) -> Result<(Head, ReplyBody), SendError> {
        let (head, body) = response.into_parts();
        let (status, mut headers) = (head.status, head.headers);
        let is_framed = body.size_hint().exact().is_some()
            || framing::is_chunked(&headers).map_err(refuse_coding)?;
        framing::tidy_length(status, &mut headers);
        headers::keep_end_to_end(&mut headers);
        let body = ReplyBody {
            body,
            is_framed,
            has_ended: false,
            connection: Some(connection),
            server: self.clone(),
        };
        Ok((Head { status, headers }, body))
    }
}

fn refuse_coding(coding: &[u8]) -> SendError {
    let coding = coding[..coding.len().min(40)].escape_ascii();
    SendError::Failed(Fault::Aborted(CallError::BadReply(format!(
        "its Transfer-Encoding has \"{coding}\"; compress with Content-Encoding instead"
    ))))
}

pub struct ReplyBody {
    body: Incoming,
    /// Whether anything but the connection's closing marks its end.
    is_framed: bool,
    has_ended: bool,
    /// `None` once the request and the reply have both ended.
    connection: Option<Box<Connection>>,
    server: Arc<Server>,
}

impl ReplyBody {
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        if self.body.is_end_stream() {
            self.end();
        }
        while !self.has_ended
            && let Some(connection) = &mut self.connection
        {
            match connection.drive(self.body.frame()).await.transpose()? {
                Some(frame) if frame.is_data() => {
                    if self.body.is_end_stream() {
                        self.end();
                    }
                    return Ok(frame.into_data().ok());
                }
                Some(_trailers) => {}
                None => self.end(),
            }
        }
        if !self.is_framed && !self.server.lives_on().await {
            return Err(Fault::Broken("it stopped listening mid-reply".to_owned()));
        }
        Ok(None)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_framed && self.has_ended
    }

    /// A function may answer first and read its request afterwards.
    pub(super) fn close(self) -> Option<impl Future<Output = ()>> {
        let mut connection = self.connection.filter(|_| self.has_ended)?;
        Some(async move { connection.finish_sending().await })
    }

    fn end(&mut self) {
        self.has_ended = true;
        let is_trusted = !self.server.hangs_up.load(Ordering::Relaxed);
        let done = self.connection.take_if(|it| !it.is_sending());
        if let Some(reusable) = done.filter(|it| is_trusted && it.is_open()) {
            self.server.idle.lock().push((reusable, Instant::now()));
        }
    }
}
