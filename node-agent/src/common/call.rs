//! A call and its reply, whichever protocol carried them.

use std::{
    fmt::{self, Write},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use corelane_model::{Revision, names};
use corelane_scheduler::CallKey;
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::Full;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    error::CallError,
    limits::{MAX_FUNCTION_BYTES, PARENT_STALL_TIMEOUT, STALL_TIMEOUT},
};

/// The request as the function will see it.
pub(crate) type FunctionRequest = Request<Full<Bytes>>;

pub struct Call {
    pub(crate) id: CallId,
    /// `namespace/name`.
    pub(crate) function: String,
    pub(crate) request: FunctionRequest,
    pub(crate) deadline: Option<Instant>,
    pub(crate) delivery: Delivery,
    pub(crate) lineage: Lineage,
}

/// Where a call stands in a chain. Only agents set it.
#[derive(Clone)]
pub(crate) struct Lineage {
    /// The call from outside that began the chain.
    pub(crate) root: CallId,
    pub(crate) depth: u32,
    /// The running call that waits for it, if that is on this node.
    pub(crate) parent: Option<CallKey>,
    /// The function that made it, if that was on this node.
    pub(crate) caller: Option<Arc<Revision>>,
}

impl Lineage {
    pub(crate) fn from_outside(id: CallId) -> Self {
        Self {
            root: id,
            depth: 0,
            parent: None,
            caller: None,
        }
    }

    /// How long its caller may leave a reply unread.
    pub(crate) fn stall_timeout(&self) -> Duration {
        match self.depth {
            0 => STALL_TIMEOUT,
            _ => PARENT_STALL_TIMEOUT,
        }
    }
}

/// How the caller takes its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Whole,
    Streamed,
}

impl Call {
    /// Boxed, since every future that it passes through would otherwise keep room for it.
    pub(crate) fn new(
        id: CallId,
        function: String,
        request: FunctionRequest,
        deadline: Option<Instant>,
        delivery: Delivery,
    ) -> Result<Box<Self>, CallError> {
        check_function(&function)?;
        Ok(Box::new(Self {
            id,
            function,
            request,
            deadline,
            delivery,
            lineage: Lineage::from_outside(id),
        }))
    }

    pub(crate) fn payload(&self) -> Bytes {
        self.request.body().clone().into_inner().unwrap_or_default()
    }
}

pub(crate) fn check_function(function: &str) -> Result<(), CallError> {
    let is_part = |part: &str| !part.is_empty() && !part.contains('/');
    match function.split_once('/') {
        Some((namespace, name))
            if is_part(namespace) && is_part(name) && function.len() <= MAX_FUNCTION_BYTES =>
        {
            Ok(())
        }
        _ => Err(CallError::Malformed(format!(
            "name the function as namespace/name, not {:?}",
            &function[..function.floor_char_boundary(MAX_FUNCTION_BYTES)]
        ))),
    }
}

pub(crate) fn namespace_of(function: &str) -> &str {
    function.split('/').next().unwrap_or_default()
}

/// What the function answered, apart from the body.
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

pub(crate) struct Reply {
    pub(crate) head: Head,
    /// The peer that ran it, if one did.
    pub(crate) node: Option<HeaderValue>,
    /// The CPU that the call was first pinned to.
    pub(crate) core: Option<u32>,
    /// Up to the end of `payload`.
    pub(crate) timings: Timings,
    pub(crate) payload: Bytes,
    /// What follows `payload`, if the function is still producing it.
    pub(crate) rest: Option<Pieces>,
}

/// A reply's body as a caller gets it. If it stops short of `End`, the caller was too slow.
pub(crate) type Pieces = mpsc::Receiver<Piece>;

pub(crate) enum Piece {
    Data(Bytes),
    End(Result<Timings, CallError>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timings {
    pub(crate) queue: Duration,
    pub(crate) cold_start: Option<Duration>,
    pub(crate) run: Duration,
    pub(crate) paused: Duration,
}

impl Timings {
    pub(crate) fn total(&self) -> Duration {
        self.queue + self.cold_start.unwrap_or_default() + self.run + self.paused
    }
}

impl From<Timings> for corelane_proto::Timings {
    fn from(timings: Timings) -> Self {
        Self {
            queue_micros: micros(timings.queue),
            cold_start_micros: timings.cold_start.map_or(0, micros),
            run_micros: micros(timings.run),
            paused_micros: micros(timings.paused),
        }
    }
}

/// As a `Server-Timing` header.
impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut metric = |name: &str, time: Duration| {
            let micros = micros(time);
            write!(f, "{name};dur={}.{:03}", micros / 1000, micros % 1000)
        };
        metric("queue", self.queue)?;
        if let Some(cold_start) = self.cold_start {
            metric(", cold", cold_start)?;
        }
        if !self.paused.is_zero() {
            metric(", paused", self.paused)?;
        }
        metric(", run", self.run)
    }
}

pub(crate) fn micros(time: Duration) -> u64 {
    u64::try_from(time.as_micros()).unwrap_or(u64::MAX)
}

/// `None` if the deadline came first.
pub(crate) async fn until<T>(
    deadline: Option<Instant>,
    work: impl Future<Output = T>,
) -> Option<T> {
    match deadline {
        // The deadline goes first, so that a call whose turn comes as it passes takes no core.
        Some(deadline) => tokio::select! {
            biased;
            () = sleep_until(deadline) => None,
            outcome = work => Some(outcome),
        },
        None => Some(work.await),
    }
}

/// Names a call to its caller, to the function and in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId(u128);

impl CallId {
    pub(crate) fn new() -> Self {
        Self(rand::random())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        names::call_id(text).ok().map(Self)
    }

    /// One that a user asks about.
    pub(crate) fn given(text: &str) -> Result<Self, CallError> {
        names::call_id(text).map(Self).map_err(CallError::malformed)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<CallId> for HeaderValue {
    fn from(id: CallId) -> Self {
        header_value(id, 32)
    }
}

impl From<Timings> for HeaderValue {
    fn from(timings: Timings) -> Self {
        header_value(timings, 64)
    }
}

fn header_value(value: impl fmt::Display, room: usize) -> HeaderValue {
    let mut text = String::with_capacity(room);
    let _ = write!(text, "{value}");
    text.try_into().expect("it is printable ASCII")
}
