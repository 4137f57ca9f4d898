//! Turns what a caller sent into the request that its function sees.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header, uri::PathAndQuery};
use http_body_util::Full;
use tonic::Code;

use super::{client::Client, target};
use crate::common::{call::FunctionRequest, error::CallError, headers, limits::MAX_PAYLOAD_BYTES};

pub(super) fn function_request(
    method: Method,
    path: &str,
    mut headers: HeaderMap,
    payload: Bytes,
    client: &Client,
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
        count_hop(&mut headers)?;
    }
    client.introduce(&mut headers);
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

/// With two, or an odd one, a gateway and a function could each see another host.
pub(super) fn check_host(headers: &HeaderMap) -> Result<(), CallError> {
    let mut hosts = headers.get_all(header::HOST).iter();
    match (hosts.next(), hosts.next()) {
        (_, Some(_)) => Err(CallError::malformed(
            "the request has more than one Host header",
        )),
        (Some(host), _) if !host.to_str().is_ok_and(is_host) => Err(CallError::malformed(
            "the Host header must be a name or an address, with or without a port",
        )),
        _ => Ok(()),
    }
}

/// By RFC 3986, section 3.2. `http::uri::Authority` would allocate, and takes any text as a port.
fn is_host(text: &str) -> bool {
    let (host, port) = (text.rsplit_once(':'))
        .filter(|_| !text.ends_with(']'))
        .unwrap_or((text, ""));
    let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"-._~%!$&'()*+,;=".contains(&it);
    let is_valid = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.bytes().all(|it| it == b':' || is_plain(it)),
        None => host.bytes().all(is_plain),
    };
    is_valid && port.bytes().all(|it| it.is_ascii_digit())
}

/// `Max-Forwards` lets an OPTIONS or a TRACE go only so far (RFC 9110, section 7.6.2).
fn count_hop(headers: &mut HeaderMap) -> Result<(), CallError> {
    let value = headers.get(header::MAX_FORWARDS);
    let Some(hops) = value.and_then(|it| it.to_str().ok()?.parse::<u64>().ok()) else {
        return Ok(());
    };
    let left = hops.checked_sub(1).ok_or_else(|| {
        let cause = "Max-Forwards is 0, and the node itself serves neither OPTIONS nor TRACE";
        CallError::Unsupported(
            cause.to_owned(),
            Code::Unimplemented,
            StatusCode::NOT_IMPLEMENTED,
        )
    })?;
    headers.insert(header::MAX_FORWARDS, left.into());
    Ok(())
}

/// HTTP/2 may split them, but an HTTP/1.1 server expects one line (RFC 9113, section 8.2.3).
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(header::COOKIE).iter();
    let cookies: Vec<_> = cookies.map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(line) = cookies.join(&b"; "[..]).try_into()
    {
        headers.insert(header::COOKIE, line);
    }
}
