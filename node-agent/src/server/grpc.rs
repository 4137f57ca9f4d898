//! `Invoker.Invoke`.
//!
//! It is framed here and not by tonic's generated server, so that a gRPC upload is
//! bounded as an HTTP one is, and each refusal says that the call never started.

use std::{convert::Infallible, time::Duration};

use bytes::{BufMut, Bytes};
use corelane_proto::{Header, InvokeRequest, InvokeResponse};
use futures::stream;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper::body::Incoming;
use prost::Message;
use tokio::time::Instant;
use tonic::{Status, body::Body, metadata::MetadataMap};
use tonic_types::{ErrorDetails, StatusExt};

use super::Server;
use crate::{
    call::{Call, MAX_PAYLOAD_BYTES, Reply, new_call_id},
    error::CallError,
};

pub(super) const INVOKE: &str = "/corelane.v1.Invoker/Invoke";
/// A flag for compression and the message's length.
const PREFIX_BYTES: usize = 5;
/// What a message may hold besides its payload.
const MAX_ENVELOPE_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 1000;

impl Server {
    pub(super) async fn grpc_call(&self, request: Request<Incoming>) -> Response<Body> {
        let call_id = new_call_id();
        match self.run_grpc_call(request).await {
            Ok(reply) => success(&self.message(reply, call_id)),
            Err(error) => {
                let mut trailers = error.headers();
                self.sign(&mut trailers, call_id);
                status(&error, trailers).into_http()
            }
        }
    }

    async fn run_grpc_call(&self, request: Request<Incoming>) -> Result<Reply, CallError> {
        let (head, body) = request.into_parts();
        let timeout = head.headers.get("grpc-timeout");
        let timeout = timeout.map(|value| parse_timeout(value.as_bytes()));
        let deadline = (timeout.transpose()?).and_then(|it| Instant::now().checked_add(it));
        let limit = MAX_PAYLOAD_BYTES + MAX_ENVELOPE_BYTES;
        let budget = || self.node.max_queued_bytes();
        let call = parse_call(self.uploads.receive(body, limit, budget).await?)?;
        self.node.invoke(call, deadline).await
    }

    fn message(&self, reply: Reply, call_id: String) -> InvokeResponse {
        let headers = reply.answer.headers.iter().map(|(name, value)| Header {
            name: name.as_str().to_owned(),
            value: value.as_bytes().iter().copied().map(char::from).collect(),
        });
        InvokeResponse {
            headers: headers.collect(),
            payload: reply.answer.payload,
            status: reply.answer.status.as_u16().into(),
            call_id,
            node: self.node_name.clone(),
            core: reply.core,
            cold: reply.timings.cold_start.is_some(),
            timings: Some(reply.timings.into()),
        }
    }
}

pub(super) fn parse_call(body: Bytes) -> Result<Call, CallError> {
    let message = match body.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[0, a, b, c, d], rest))
            if u32::from_be_bytes([a, b, c, d]) as usize == rest.len() =>
        {
            body.slice(PREFIX_BYTES..)
        }
        Some(([1, ..], _)) => return Err(CallError::malformed("send the message uncompressed")),
        _ => return Err(CallError::malformed("send exactly one gRPC message")),
    };
    let request = InvokeRequest::decode(message)
        .map_err(|error| CallError::Malformed(format!("not an InvokeRequest: {error}")))?;
    let method = match request.method.as_str() {
        "" => Method::POST,
        method => (method.parse()).map_err(|_| CallError::malformed("not an HTTP method"))?,
    };
    let path = Some(request.path.as_str()).filter(|path| !path.is_empty());
    let headers = parse_headers(&request.headers)?;
    let path = path.unwrap_or("/");
    Call::new(request.function, method, path, headers, request.payload)
}

fn parse_headers(headers: &[Header]) -> Result<HeaderMap, CallError> {
    if headers.len() > MAX_HEADERS {
        let cause = format!("a call may have at most {MAX_HEADERS} headers");
        return Err(CallError::Malformed(cause));
    }
    let parse = |header: &Header| {
        let name = HeaderName::try_from(&header.name).ok()?;
        let bytes: Result<Vec<_>, _> = header.value.chars().map(u8::try_from).collect();
        Some((name, HeaderValue::try_from(bytes.ok()?).ok()?))
    };
    let invalid = |header: &Header| {
        let name = &header.name[..header.name.floor_char_boundary(100)];
        CallError::Malformed(format!(
            "the header {name:?} needs an HTTP token as its name, and printable ISO 8859-1 as its value"
        ))
    };
    (headers.iter())
        .map(|header| parse(header).ok_or_else(|| invalid(header)))
        .collect()
}

/// Up to eight digits and a unit.
pub(super) fn parse_timeout(value: &[u8]) -> Result<Duration, CallError> {
    let parse = || {
        let (unit, digits) = value.split_last().filter(|(_, digits)| digits.len() <= 8)?;
        let count: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
        Some(match unit {
            b'H' => Duration::from_hours(count),
            b'M' => Duration::from_mins(count),
            b'S' => Duration::from_secs(count),
            b'm' => Duration::from_millis(count),
            b'u' => Duration::from_micros(count),
            b'n' => Duration::from_nanos(count),
            _ => return None,
        })
    };
    parse().ok_or_else(|| CallError::malformed("grpc-timeout needs up to 8 digits and a unit"))
}

pub(super) fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    // A vector has room for any message.
    let _ = message.encode(&mut frame);
    frame.into()
}

fn success(message: &InvokeResponse) -> Response<Body> {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = [Frame::data(frame(message)), Frame::trailers(trailers)];
    let body = StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>)));
    let mut response = Response::new(Body::new(body));
    let content_type = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn status(error: &CallError, trailers: HeaderMap) -> Status {
    let mut details = ErrorDetails::with_error_info(error.reason(), "corelane.dev", []);
    if let Some(delay) = error.retry_delay() {
        details.set_retry_info(Some(delay));
    }
    let trailers = MetadataMap::from_headers(trailers);
    Status::with_error_details_and_metadata(error.codes().0, error.to_string(), details, trailers)
}
