//! Stands between an HTTP/1 caller and hyper, for three things that hyper has no setting for:
//!
//! - A target with raw `"` or `<` passes, percent-encoded.
//! - A request that hyper cannot parse is refused as any other is, with a reason.
//! - A caller that half-closes gets its reply, and one that has left is still noticed.

mod refusal;
mod requests;

use std::{
    fmt::Display,
    io::{self, ErrorKind, IoSlice},
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use corelane_auth::Stream;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

use self::requests::{Position, Requests};

/// How every response begins, whatever it will say.
const RESPONSE_START: &[u8; 7] = b"HTTP/1.";
/// After each of those bytes. A reset takes no time on loopback, and a round trip elsewhere.
const PROBE_PAUSES_MS: [u64; 7] = [0, 2, 10, 50, 250, 1250, 0];
/// How long a reply may pause before a FIN that came in the middle of it counts as leaving.
const MAX_PAUSE: Duration = Duration::from_secs(1);

// The phases of a request.
const IDLE: u8 = 0;
const ASKED: u8 = 1;
const ANSWERED: u8 = 2;
/// hyper has all of the response, and has yet to flush it.
const ENDED: u8 = 3;

// No body is this long.
const NO_REQUEST: u64 = u64::MAX;
const CHUNKED: u64 = u64::MAX - 1;

/// What the service tells the transport. Both run on the connection's task.
pub(super) struct Exchanges {
    phase: AtomicU8,
    /// Of a request that hyper has just parsed.
    body_length: AtomicU64,
    /// The connection, taken from hyper as it was about to refuse a request with this status.
    refused: Mutex<Option<(Stream, StatusCode)>>,
}

/// HTTP/2 passes through untouched.
pub(super) fn adapt(stream: Stream) -> (TokioIo<Transport>, Arc<Exchanges>) {
    let exchanges = Arc::new(Exchanges {
        phase: AtomicU8::new(IDLE),
        body_length: AtomicU64::new(NO_REQUEST),
        refused: Mutex::default(),
    });
    let transport = Transport {
        stream,
        exchanges: exchanges.clone(),
        requests: Requests::new(),
        is_read_deferred: false,
        is_flushed: true,
        half_close: None,
        sent_early: 0,
    };
    (TokioIo::new(transport), exchanges)
}

impl Exchanges {
    /// The service must call this as it gets a request, and not later in its future.
    pub(super) fn begin(self: &Arc<Self>, request: &Request<Incoming>) -> Exchange {
        let length = request.body().size_hint().exact();
        self.body_length.store(length.unwrap_or(CHUNKED), Relaxed);
        self.phase.store(ASKED, Relaxed);
        Exchange(self.clone())
    }

    /// Takes the error that ended hyper's connection, and tells the caller if it is owed that.
    pub(super) async fn explain(&self, error: impl Display) {
        let refused = self.refused.lock().take();
        if let Some((stream, status)) = refused {
            Box::pin(refusal::send(stream, status, error.to_string())).await;
        }
    }
}

pub(super) struct Exchange(Arc<Exchanges>);

impl Exchange {
    pub(super) fn answer<B: Body<Data = Bytes>>(
        self,
        response: Response<B>,
    ) -> Response<impl Body<Data = Bytes, Error = B::Error>> {
        self.0.phase.store(ANSWERED, Relaxed);
        response.map(|body| {
            body.map_err(move |error| {
                let _lasts_as_long_as_the_body = &self;
                error
            })
        })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.phase.store(ENDED, Relaxed);
    }
}

pub(super) struct Transport {
    stream: Stream,
    exchanges: Arc<Exchanges>,
    requests: Requests,
    /// Whether a read waits for the current response to be written.
    is_read_deferred: bool,
    is_flushed: bool,
    half_close: Option<HalfClose>,
    /// Bytes of `RESPONSE_START` that the caller has, and hyper has yet to write.
    sent_early: usize,
}

#[derive(Default)]
struct HalfClose {
    timer: Option<Pin<Box<Sleep>>>,
    probes: usize,
    /// Since the timer was set.
    has_written: bool,
}

impl Transport {
    fn phase(&self) -> u8 {
        self.exchanges.phase.load(Relaxed)
    }

    /// Catches up with what hyper has made of the bytes so far.
    fn follow_hyper(&mut self) {
        match self.exchanges.body_length.swap(NO_REQUEST, Relaxed) {
            // It reads on past what looked like a head.
            NO_REQUEST if self.requests.position() == Position::HeadEnd => self.requests.give_up(),
            NO_REQUEST => {}
            CHUNKED => self.requests.begin_body(None),
            length => self.requests.begin_body(Some(length)),
        }
        if self.requests.position() == Position::End && self.phase() == IDLE {
            self.requests.begin_next();
        }
    }

    /// Ready once a caller that has sent its FIN turns out to have left.
    ///
    /// Only data tells the two apart: a closed socket answers it with a reset, which fails our next
    /// write. So we send the response's first bytes ahead, one at a time.
    fn poll_departure(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let can_probe = self.phase() == ASKED && self.is_flushed;
        let state = self.half_close.get_or_insert_default();
        loop {
            if let Some(timer) = &mut state.timer {
                ready!(timer.as_mut().poll(context));
            }
            let pause = if can_probe && state.probes < RESPONSE_START.len() {
                // A `100 Continue` may have taken earlier ones as its own.
                let probe = &RESPONSE_START[self.sent_early..=self.sent_early];
                let Ok(1) = ready!(Pin::new(&mut self.stream).poll_write(context, probe)) else {
                    return Poll::Ready(());
                };
                let pause = Duration::from_millis(PROBE_PAUSES_MS[state.probes]);
                state.probes += 1;
                self.sent_early += 1;
                pause
            } else if state.probes > 0 {
                return Poll::Pending;
            } else if mem::take(&mut state.has_written) || !self.is_flushed || state.timer.is_none()
            {
                // The reply has begun, so its own bytes are the only probes.
                MAX_PAUSE
            } else {
                return Poll::Ready(());
            };
            state.timer = (!pause.is_zero()).then(|| Box::pin(sleep(pause)));
        }
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.follow_hyper();
        let start = buffer.filled().len();
        if !this.requests.holds_any() {
            let read = ready!(Pin::new(&mut this.stream).poll_read(context, buffer));
            let is_closed = match &read {
                Ok(()) => buffer.filled().len() == start,
                // A FIN with no close_notify from TLS.
                Err(error) => error.kind() == ErrorKind::UnexpectedEof,
            };
            if is_closed && this.requests.position() == Position::End {
                this.is_read_deferred = true;
                ready!(this.poll_departure(context));
            }
            if is_closed || read.is_err() {
                return Poll::Ready(read);
            }
            let passed = this.requests.receive(&buffer.filled()[start..]);
            buffer.set_filled(start + passed);
        }
        this.requests.release(buffer);
        if buffer.filled().len() > start {
            return Poll::Ready(Ok(()));
        }
        // A pipelined request waits here, so that the phase is always that of one request.
        this.is_read_deferred = true;
        Poll::Pending
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let first = data.first().map_or(&[][..], |it| it);
        if this.phase() == IDLE
            && this.requests.position() != Position::Unknown
            && let Some(status) = refusal::status(first)
        {
            // The service has not spoken, so this is hyper's own refusal, which gives no reason.
            let stream = mem::replace(&mut this.stream, Box::new(tokio::io::empty()));
            *this.exchanges.refused.lock() = Some((stream, status));
            this.requests.give_up();
        }
        this.is_flushed = false;
        if let Some(half_close) = &mut this.half_close {
            half_close.has_written = true;
        }
        if this.sent_early > 0 {
            let skipped = this.sent_early.min(first.len());
            this.sent_early -= skipped;
            return Poll::Ready(Ok(skipped));
        }
        Pin::new(&mut this.stream).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper calls this only once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        self.is_flushed = true;
        if self.phase() == ENDED {
            self.exchanges.phase.store(IDLE, Relaxed);
            if mem::take(&mut self.is_read_deferred) {
                context.waker().wake_by_ref();
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
