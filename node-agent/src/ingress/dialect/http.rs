//! Calls over plain HTTP.

use std::borrow::Cow;

use bytes::Bytes;
use corelane_model::parse_duration;
use futures::StreamExt;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Version, header};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use tokio::time::Instant;
use tonic::body::Body;

use super::answer::Answer;
use crate::{
    common::{
        call::{Call, Delivery, Piece, Pieces},
        error::CallError,
        headers::names::{CORE, NODE, SERVER_TIMING, TIMEOUT},
        limits::MAX_PAYLOAD_BYTES,
    },
    ingress::{
        admission::Admission,
        download,
        request::{function_request, join_cookies},
        response::text,
        upload::Upload,
    },
};

pub(in crate::ingress) const PREFIX: &str = "/fn/";

pub(super) async fn read(
    request: Request<Upload>,
    by_host: Option<String>,
    admission: &mut Admission<'_>,
) -> Result<Box<Call>, CallError> {
    let (mut head, upload) = request.into_parts();
    let target = head.uri.path_and_query().map_or("/", |it| it.as_str());
    let (function, path) = match by_host {
        Some(function) => (function, target.into()),
        None => {
            let (function, path) = split_target(target);
            (function.to_owned(), path)
        }
    };
    let admitted_by = admission.admit(&head, function).await?;
    let deadline = deadline(&head.headers)?;
    admission.withhold(&mut head.headers, admitted_by);
    let payload = admission
        .receive(upload, MAX_PAYLOAD_BYTES, deadline)
        .await?;
    // HTTP/2 carries the host in the URI.
    if let Some(Ok(host)) = head.uri.authority().map(|host| host.as_str().parse()) {
        head.headers.insert(header::HOST, host);
    }
    if head.version == Version::HTTP_2 {
        join_cookies(&mut head.headers);
    }
    let request = function_request(
        head.method,
        &path,
        head.headers,
        payload,
        admission.client(),
    )?;
    // In HTTP/1.0, a stream that is cut short would look whole.
    let delivery = match head.version {
        Version::HTTP_10 => Delivery::Whole,
        _ => Delivery::Streamed,
    };
    admission.finish(request, deadline, delivery)
}

pub(super) fn reply(answer: Answer<'_>) -> Result<Response<Body>, CallError> {
    let Answer {
        delivery,
        reply,
        recorder,
        buffers,
        ..
    } = answer;
    let mut headers = reply.head.headers;
    headers.append(SERVER_TIMING, reply.timings.into());
    if let Some(node) = reply.node {
        headers.insert(NODE, node);
    }
    if let Some(core) = reply.core {
        headers.insert(CORE, core.into());
    }
    let (first, rest) = match delivery {
        Delivery::Streamed => (reply.payload, reply.rest),
        Delivery::Whole => {
            // A reply to HEAD or a 304 has no body, which says nothing about its length.
            if !reply.payload.is_empty() {
                headers.insert(header::CONTENT_LENGTH, reply.payload.len().into());
            }
            download::spool(reply.payload, reply.timings, &recorder, buffers)?
        }
    };
    let mut response = Response::new(body(first, rest));
    *response.status_mut() = reply.head.status;
    *response.headers_mut() = headers;
    Ok(response)
}

/// Splits `/fn/{namespace}/{name}/{rest}` into the function and the path that it sees.
pub(in crate::ingress) fn split_target(target: &str) -> (&str, Cow<'_, str>) {
    let target = target.strip_prefix(PREFIX).unwrap_or(target);
    let query = target.find('?').unwrap_or(target.len());
    match target[..query].match_indices('/').nth(1) {
        Some((slash, _)) => (&target[..slash], target[slash..].into()),
        None => (&target[..query], format!("/{}", &target[query..]).into()),
    }
}

pub(super) fn deadline(headers: &HeaderMap) -> Result<Option<Instant>, CallError> {
    let Some(value) = headers.get(TIMEOUT) else {
        return Ok(None);
    };
    let timeout = parse_duration(&String::from_utf8_lossy(value.as_bytes()))
        .map_err(|error| CallError::Malformed(format!("Corelane-Timeout: {error}")))?;
    Ok(Instant::now().checked_add(timeout))
}

/// An error part-way through aborts the response, so that the caller cannot take it for whole.
fn body(first: Bytes, rest: Option<Pieces>) -> Body {
    let Some(rest) = rest else {
        return Body::new(Full::new(first));
    };
    let frames = download::pieces(first, rest).filter_map(|piece| {
        std::future::ready(match piece {
            Piece::Data(data) => Some(Ok(Frame::data(data))),
            Piece::End(end) => end.err().map(Err),
        })
    });
    Body::new(StreamBody::new(frames))
}

pub(in crate::ingress) fn failure(error: &CallError) -> Response<Body> {
    let mut response = text(error.codes().1, &error.to_string());
    let headers = response.headers_mut();
    headers.extend(error.headers());
    if error.codes().1 == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Bearer realm=\"corelane\"");
        headers.insert(header::WWW_AUTHENTICATE, challenge);
    }
    advise_retry(error, headers);
    response
}

pub(super) fn advise_retry(error: &CallError, headers: &mut HeaderMap) {
    if let Some(delay) = error.retry_delay() {
        headers.insert(header::RETRY_AFTER, delay.as_secs().into());
    }
}
