//! A call and its reply, whichever protocol carried them.

#[cfg(test)]
mod fuzz;
pub(crate) mod target;

use std::{
    fmt::{self, Write},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header, uri::PathAndQuery};
use http_body_util::Full;
use tokio::time::{Instant, sleep_until};

use super::{
    buffers::Pieces,
    error::CallError,
    headers::{self, Peer},
};
use crate::{family::Lineage, node::Recorder};

/// The most that a request's or a reply's body may hold.
pub const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// A namespace of 63 characters, a slash, and a name of 253.
pub(crate) const MAX_FUNCTION_BYTES: usize = 317;

/// The request as the function will see it.
pub(crate) type FunctionRequest = Request<Full<Bytes>>;

pub(crate) struct Call {
    pub(crate) id: CallId,
    /// `namespace/name`.
    pub(crate) function: String,
    pub(crate) request: FunctionRequest,
    pub(crate) deadline: Option<Instant>,
    pub(crate) delivery: Delivery,
    pub(crate) lineage: Lineage,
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

pub(crate) fn function_request(
    method: Method,
    path: &str,
    mut headers: HeaderMap,
    payload: Bytes,
    peer: &Peer,
) -> Result<FunctionRequest, CallError> {
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(CallError::PayloadTooLarge);
    }
    if method == Method::CONNECT {
        return Err(CallError::malformed("CONNECT cannot reach a function"));
    }
    let path = PathAndQuery::try_from(&*target::escape(path)).ok();
    let path = path.filter(|path| path.as_str().starts_with('/'));
    let path = path
        .ok_or_else(|| CallError::malformed("the path must start with / and be percent-encoded"))?;

    headers::keep_end_to_end(&mut headers);
    headers.remove(header::EXPECT);
    if matches!(method, Method::OPTIONS | Method::TRACE) {
        headers::count_hop(&mut headers)?;
    }
    peer.introduce(&mut headers);
    // Some servers read no body at all without it.
    if !payload.is_empty() || matches!(method, Method::POST | Method::PUT | Method::PATCH) {
        headers.insert(header::CONTENT_LENGTH, payload.len().into());
    } else {
        headers.remove(header::CONTENT_LENGTH);
    }

    let mut request = Request::new(Full::new(payload));
    *request.method_mut() = method;
    *request.uri_mut() = path.into();
    *request.headers_mut() = headers;
    Ok(request)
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
pub(crate) struct Head {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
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
    /// Keeps the call from ending while the reply may yet be dropped.
    pub(crate) recorder: Option<Recorder>,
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
        let is_whole = text.len() == 32 && !text.starts_with('+');
        is_whole.then(|| u128::from_str_radix(text, 16).ok().map(Self))?
    }

    /// One that a user asks about.
    pub(crate) fn given(text: &str) -> Result<Self, CallError> {
        Self::parse(text).ok_or_else(|| CallError::malformed("a call id is 32 hexadecimal digits"))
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
