//! Refuses a request that hyper could not parse.

use std::{io, time::Duration};

use corelane_auth::Stream;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    time::timeout,
};
use tonic::body::Body;

use crate::{
    common::error::CallError,
    ingress::{dialect::http::failure, head},
};

/// Closing on unread bytes resets the connection, and the caller might never see the refusal.
const LINGER: Duration = Duration::from_secs(2);

/// Of the response that starts so.
pub(super) fn status(response: &[u8]) -> Option<StatusCode> {
    StatusCode::from_bytes(response.get("HTTP/1.1 ".len()..)?.get(..3)?).ok()
}

pub(super) async fn send(stream: Stream, status: StatusCode, cause: String) {
    let error = match status {
        StatusCode::BAD_REQUEST => {
            CallError::Malformed(format!("the request is not valid HTTP/1.1: {cause}"))
        }
        _ => head::too_large(status),
    };
    let _ = timeout(LINGER, write_last(stream, failure(&error))).await;
}

async fn write_last(mut stream: Stream, response: Response<Body>) -> io::Result<u64> {
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now());
    let (status, date, length) = (head.status, date.map_err(io::Error::other)?, body.len());
    let mut message = Vec::from(format!(
        "HTTP/1.1 {status}\r\ndate: {date}\r\nconnection: close\r\ncontent-length: {length}\r\n"
    ));
    for (name, value) in &head.headers {
        message.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
    }
    message.extend([&b"\r\n"[..], &body].concat());
    stream.write_all(&message).await?;
    stream.shutdown().await?;
    copy(&mut stream, &mut sink()).await
}
