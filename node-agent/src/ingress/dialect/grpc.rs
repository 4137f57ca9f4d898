//! `Invoker`'s two methods.
//!
//! They are framed here and not by tonic's generated server, so that a gRPC upload is
//! bounded as an HTTP one is, and each refusal says that the call never started.

pub(in crate::ingress) mod compression;

use std::{io::Read, time::Duration};

use bytes::{BufMut, Bytes};
use corelane_proto::{Header, InvokeRequest, InvokeResponse};
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use tokio::time::Instant;
use tonic::{Code, Status, body::Body, metadata::MetadataMap};
use tonic_types::{ErrorDetails, StatusExt};

use self::compression::{COMPRESSED, Encoding};
use super::answer::Answer;
use crate::{
    common::{
        call::{Call, CallId, Delivery, FunctionRequest, Piece, Reply},
        error::CallError,
        headers::{messages, names::GRPC_TIMEOUT, trace::inherit_trace},
        limits::{MAX_FUNCTION_BYTES, MAX_PAYLOAD_BYTES},
    },
    ingress::{
        access::AdmittedBy,
        admission::Admission,
        client::Client,
        download,
        request::{check_host, function_request},
        signature::Signature,
        upload::Upload,
    },
    observe::LoadReports,
};

pub(super) const INVOKE: &str = "/corelane.v1.Invoker/Invoke";
pub(super) const INVOKE_STREAM: &str = "/corelane.v1.Invoker/InvokeStream";
/// A flag for compression and the message's length.
const PREFIX_BYTES: usize = 5;
/// Field 1, with a length.
const FUNCTION_TAG: u8 = 0x0a;
/// What a message may hold besides its payload.
const MAX_ENVELOPE_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = MAX_PAYLOAD_BYTES + MAX_ENVELOPE_BYTES;
const MAX_HEADERS: usize = 1000;
/// The tag, the length and the name.
const MAX_FUNCTION_FIELD_BYTES: usize = 3 + MAX_FUNCTION_BYTES;
/// Enough of a compressed message for its tables and that field.
const MAX_COMPRESSED_START_BYTES: usize = 1024;

/// An `InvokeRequest` whose other fields are skipped.
#[derive(Message)]
struct JustPayload {
    #[prost(bytes = "bytes", tag = "2")]
    payload: Bytes,
}

pub(super) async fn read(
    request: Request<Upload>,
    admission: &mut Admission<'_>,
) -> Result<Box<Call>, CallError> {
    let (head, mut upload) = request.into_parts();
    if head.method != Method::POST {
        return Err(CallError::malformed("a gRPC call must be a POST"));
    }
    let encoding = Encoding::of(&head.headers);
    let timeout = head.headers.get(GRPC_TIMEOUT);
    let timeout = timeout.map(|value| parse_timeout(value.as_bytes()));
    let deadline = (timeout.transpose()?).and_then(|it| Instant::now().checked_add(it));
    let announced = upload
        .peek(|start| leading_function(start, encoding))
        .await?;
    match announced.flatten() {
        Some(function) => _ = admission.admit(&head, function).await?,
        None => admission.check_credential(&head).await?,
    }
    if let Some(length) = upload.peek(framed_length).await? {
        upload.announce(length);
    }
    let mut message = admission
        .receive(upload, MAX_MESSAGE_BYTES, deadline)
        .await?;
    if message.first() == Some(&COMPRESSED) {
        message = Box::pin(decompress(message, encoding, admission)).await?;
    }
    let (function, mut request) = parse_call(message, admission.client())?;
    // A field may come late, or twice.
    admission.readmit(&head, function).await?;
    admission.withhold(request.headers_mut(), AdmittedBy::Other);
    // gRPC's tracing libraries put the context in the metadata.
    inherit_trace(&head.headers, request.headers_mut());
    let delivery = match head.uri.path() {
        INVOKE => Delivery::Whole,
        _ => Delivery::Streamed,
    };
    admission.finish(request, deadline, delivery)
}

/// What it grows to is bounded and counted as an upload of that size is.
async fn decompress(
    message: Bytes,
    encoding: Encoding,
    admission: &Admission<'_>,
) -> Result<Bytes, CallError> {
    let mut charge = admission
        .buffers()
        .keep(admission.function(), message.len() as u64);
    let mut room = MAX_MESSAGE_BYTES;
    let allow = |growth| {
        room = room.checked_sub(growth).ok_or(CallError::PayloadTooLarge)?;
        charge.add(growth);
        match charge.is_excessive() {
            true => Err(CallError::NoUploadRoom),
            false => Ok(()),
        }
    };
    encoding.decompress(message, allow).await
}

pub(super) fn reply(
    answer: Answer<'_>,
    signature: &Signature,
) -> Result<Response<Body>, CallError> {
    let Answer {
        id,
        mut reply,
        recorder,
        buffers,
        ..
    } = answer;
    let (timings, rest) = (reply.timings, reply.rest.take());
    let first = frame(&message(reply, id, signature));
    let reports = signature.reports().clone();
    if let Some(rest) = rest {
        let later = download::pieces(Bytes::new(), rest).map(as_messages);
        let later = later.flat_map(stream::iter);
        return Ok(respond(
            stream::iter([Piece::Data(first)]).chain(later),
            reports,
        ));
    }
    Ok(match download::spool(first, timings, &recorder, buffers)? {
        (whole, None) => respond(
            stream::iter([Piece::Data(whole), Piece::End(Ok(timings))]),
            reports,
        ),
        (first, Some(rest)) => respond(download::pieces(first, rest), reports),
    })
}

fn message(reply: Reply, id: CallId, signature: &Signature) -> InvokeResponse {
    let node = reply.node.as_ref().unwrap_or(signature.node_name());
    InvokeResponse {
        headers: messages::encode(&reply.head.headers),
        payload: reply.payload,
        status: reply.head.status.as_u16().into(),
        call_id: id.to_string(),
        node: String::from_utf8_lossy(node.as_bytes()).into_owned(),
        core: reply.core,
        cold: reply.timings.cold_start.is_some(),
        timings: Some(reply.timings.into()),
    }
}

/// gRPC-Web's type begins alike, but its clients could not read our answers.
pub(in crate::ingress) fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let rest = content_type.and_then(|it| it.strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

pub(super) fn wrong_content_type() -> CallError {
    let cause = "a gRPC call's Content-Type must be application/grpc".to_owned();
    CallError::Unsupported(
        cause,
        Code::InvalidArgument,
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
    )
}

fn framed_length(start: &[u8]) -> Option<usize> {
    let &[_, length @ ..] = start.first_chunk::<PREFIX_BYTES>()?;
    Some(PREFIX_BYTES + u32::from_be_bytes(length) as usize)
}

/// The function's name, if the message starts with it as encoders make it. `None` asks for more.
pub(super) fn leading_function(start: &[u8], encoding: Encoding) -> Option<Option<String>> {
    let (&[flag, length @ ..], message) = start.split_first_chunk::<PREFIX_BYTES>()?;
    if flag != COMPRESSED {
        return function_field(message);
    }
    // Decoded once, and not again with each byte that trickles in.
    let length = u32::from_be_bytes(length) as usize;
    let message = message.get(..length.min(MAX_COMPRESSED_START_BYTES))?;
    let Ok(decoder) = encoding.decoder(message) else {
        return Some(None);
    };
    let mut plain = Vec::new();
    // It breaks off where that start does.
    let _ = (decoder.take(MAX_FUNCTION_FIELD_BYTES as u64)).read_to_end(&mut plain);
    Some(function_field(&plain).flatten())
}

fn function_field(message: &[u8]) -> Option<Option<String>> {
    let (&tag, mut rest) = message.split_first()?;
    if tag != FUNCTION_TAG {
        return Some(None);
    }
    match (rest.len(), prost::decode_length_delimiter(&mut rest)) {
        (_, Ok(length @ ..=MAX_FUNCTION_BYTES)) => {
            Some(str::from_utf8(rest.get(..length)?).ok().map(String::from))
        }
        (..2, Err(_)) => None,
        _ => Some(None),
    }
}

fn only_message(body: &[u8]) -> Result<&[u8], CallError> {
    match body.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[0 | COMPRESSED, a, b, c, d], rest))
            if u32::from_be_bytes([a, b, c, d]) as usize == rest.len() =>
        {
            Ok(rest)
        }
        _ => Err(CallError::malformed("send exactly one gRPC message")),
    }
}

/// For one that is not compressed.
pub(super) fn parse_call(
    body: Bytes,
    client: &Client,
) -> Result<(String, FunctionRequest), CallError> {
    let message = body.slice_ref(only_message(&body)?);
    let unreadable = |error| CallError::Malformed(format!("not an InvokeRequest: {error}"));
    // First, since two bytes on the wire make a header of 48 in memory.
    if message.len() > MAX_ENVELOPE_BYTES {
        let JustPayload { payload } = JustPayload::decode(message.clone()).map_err(unreadable)?;
        if message.len() - payload.len() > MAX_ENVELOPE_BYTES {
            let cause = "a message may hold at most 256Ki besides its payload";
            return Err(CallError::malformed(cause));
        }
    }
    let request = InvokeRequest::decode(message).map_err(unreadable)?;
    let method = match request.method.as_str() {
        "" => Method::POST,
        method => (method.parse()).map_err(|_| CallError::malformed("not an HTTP method"))?,
    };
    let path = Some(request.path.as_str()).filter(|path| !path.is_empty());
    let headers = parse_headers(&request.headers)?;
    let path = path.unwrap_or("/");
    let forwarded = function_request(method, path, headers, request.payload, client)?;
    Ok((request.function, forwarded))
}

fn parse_headers(headers: &[Header]) -> Result<HeaderMap, CallError> {
    if headers.len() > MAX_HEADERS {
        let cause = format!("a call may have at most {MAX_HEADERS} headers");
        return Err(CallError::Malformed(cause));
    }
    let headers = messages::decode(headers)?;
    check_host(&headers)?;
    Ok(headers)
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

/// Wraps a piece of a streamed payload in a message of its own.
fn as_messages(piece: Piece) -> Vec<Piece> {
    let mut message = InvokeResponse::default();
    match piece {
        Piece::Data(data) => {
            message.payload = data;
            vec![Piece::Data(frame(&message))]
        }
        Piece::End(Ok(timings)) => {
            message.timings = Some(timings.into());
            vec![Piece::Data(frame(&message)), piece]
        }
        Piece::End(Err(_)) => vec![piece],
    }
}

/// The data must be framed messages already.
fn respond(
    pieces: impl Stream<Item = Piece> + Send + 'static,
    reports: LoadReports,
) -> Response<Body> {
    let frames = pieces.map(move |piece| {
        let mut trailers = HeaderMap::new();
        match piece {
            Piece::Data(data) => return Ok(Frame::data(data)),
            Piece::End(Ok(_)) => {
                _ = trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0"))
            }
            Piece::End(Err(error)) => status(&error).add_header(&mut trailers)?,
        }
        reports.attach(&mut trailers);
        Ok::<_, Status>(Frame::trailers(trailers))
    });
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    let content_type = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    compression::advertise(response.headers_mut());
    response
}

pub(in crate::ingress) fn status(error: &CallError) -> Status {
    let mut details = ErrorDetails::with_error_info(error.reason().as_str(), "corelane.dev", []);
    if let Some(delay) = error.retry_delay() {
        details.set_retry_info(Some(delay));
    }
    let mut trailers = error.headers();
    compression::advertise(&mut trailers);
    let trailers = MetadataMap::from_headers(trailers);
    Status::with_error_details_and_metadata(error.codes().0, error.to_string(), details, trailers)
}
