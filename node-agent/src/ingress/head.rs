//! What HTTP asks a server to refuse in a request's head, and hyper lets through.

use http::{
    HeaderMap, Request, StatusCode, Version,
    header::{HOST, TRANSFER_ENCODING},
};
use tonic::Code;

use super::{
    limits::MAX_HEAD_BYTES,
    quota::{STREAM_OVERHEAD, head_bytes},
    request::check_host,
};
use crate::common::error::CallError;

pub(super) fn check<B>(request: &Request<B>) -> Result<(), CallError> {
    let (uri, headers) = (request.uri(), request.headers());
    let target = uri.path_and_query().map_or(0, |it| it.as_str().len());
    // hyper lets a longer one through if a single read brings its end.
    if head_bytes(headers) + target > STREAM_OVERHEAD + MAX_HEAD_BYTES as usize {
        return Err(too_large(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE));
    }
    check_host(headers)?;
    let needs_host = match request.version() {
        Version::HTTP_11 => true,
        Version::HTTP_2 => uri.authority().is_none(),
        _ => false,
    };
    if needs_host && !headers.contains_key(HOST) {
        return Err(CallError::malformed("the request needs a Host header"));
    }
    if uri.authority().is_some_and(|it| it.as_str().contains('@')) {
        return Err(CallError::malformed("a URL here cannot name a user"));
    }
    check_codings(headers)
}

pub(super) fn too_large(status: StatusCode) -> CallError {
    let cause = "the request's target and headers are over 64Ki, or over 100 lines in HTTP/1.1";
    CallError::Unsupported(cause.to_owned(), Code::ResourceExhausted, status)
}

/// hyper undoes the last `chunked`, and would pass off what lies under it as the body.
fn check_codings(headers: &HeaderMap) -> Result<(), CallError> {
    let lines = headers.get_all(TRANSFER_ENCODING).iter();
    let codings = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    if codings.filter(|it| !it.trim_ascii().is_empty()).count() <= 1 {
        return Ok(());
    }
    let cause = "Transfer-Encoding may only be chunked: use Content-Encoding to compress a body";
    let status = StatusCode::NOT_IMPLEMENTED;
    Err(CallError::Unsupported(
        cause.to_owned(),
        Code::Unimplemented,
        status,
    ))
}
