//! A call and its reply, whichever protocol carried them.

use std::{fmt, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header, uri::PathAndQuery};
use http_body_util::Full;

use crate::{error::CallError, headers};

/// The most that a request's or a reply's body may hold.
pub const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// A namespace of 63 characters, a slash, and a name of 253.
const MAX_FUNCTION_BYTES: usize = 317;

/// The request as the function will see it.
pub(crate) type FunctionRequest = Request<Full<Bytes>>;

pub(crate) struct Call {
    /// `namespace/name`.
    pub(crate) function: String,
    pub(crate) request: FunctionRequest,
}

impl Call {
    pub(crate) fn new(
        function: String,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Self, CallError> {
        check_function(&function)?;
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(CallError::PayloadTooLarge);
        }
        if method == Method::CONNECT {
            return Err(CallError::malformed("CONNECT cannot reach a function"));
        }
        let path = PathAndQuery::try_from(path).ok();
        let path = path.filter(|path| path.as_str().starts_with('/'));
        let path = path.ok_or_else(|| {
            CallError::malformed("the path must start with / and be percent-encoded")
        })?;

        headers::keep_end_to_end(&mut headers);
        headers.remove(header::EXPECT);
        let localhost = header::HeaderValue::from_static("localhost");
        headers.entry(header::HOST).or_insert(localhost);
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
        Ok(Self { function, request })
    }
}

fn check_function(function: &str) -> Result<(), CallError> {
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

/// What the function answered.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) payload: Bytes,
}

pub(crate) struct Reply {
    pub(crate) answer: Answer,
    /// The CPU that the call had to itself.
    pub(crate) core: Option<u32>,
    pub(crate) timings: Timings,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timings {
    pub(crate) queue: Duration,
    pub(crate) cold_start: Option<Duration>,
    pub(crate) run: Duration,
}

impl From<Timings> for corelane_proto::Timings {
    fn from(timings: Timings) -> Self {
        Self {
            queue_micros: micros(timings.queue),
            cold_start_micros: timings.cold_start.map_or(0, micros),
            run_micros: micros(timings.run),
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
        metric(", run", self.run)
    }
}

pub(crate) fn micros(time: Duration) -> u64 {
    u64::try_from(time.as_micros()).unwrap_or(u64::MAX)
}

pub(crate) fn new_call_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
