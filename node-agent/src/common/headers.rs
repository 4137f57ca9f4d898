//! Which headers pass between a caller and a function.

pub(crate) mod messages;
pub(crate) mod names;

use std::{
    net::IpAddr,
    sync::{Arc, atomic::AtomicBool},
};

use corelane_proto::header::PREFIX;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use tonic::Code;

use super::error::CallError;
use crate::ingress::access::Channel;

/// The other end of a caller's connection.
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) channel: Channel,
    /// Whether a call or another agent has been let in on this connection.
    pub(crate) is_known: Arc<AtomicBool>,
    scheme: &'static str,
    forwarded: HeaderValue,
    forwarded_for: HeaderValue,
}

impl Peer {
    /// One that has proved nothing.
    pub(crate) fn new(address: IpAddr) -> Self {
        let channel = Channel::cleartext((address, 0).into(), (address, 0).into());
        Self::over(channel, Arc::default())
    }

    pub(crate) fn over(channel: Channel, is_known: Arc<AtomicBool>) -> Self {
        let address = channel.remote.ip().to_canonical();
        let scheme = if channel.is_tls { "https" } else { "http" };
        let value = |text: String| text.try_into().expect("an address suits a header");
        Self {
            address,
            channel,
            is_known,
            scheme,
            forwarded: value(match address {
                IpAddr::V4(_) => format!("for={address};proto={scheme}"),
                IpAddr::V6(_) => format!("for=\"[{address}]\";proto={scheme}"),
            }),
            forwarded_for: value(address.to_string()),
        }
    }

    /// Adds this hop to what earlier proxies said.
    pub(crate) fn introduce(&self, headers: &mut HeaderMap) {
        let constant = HeaderValue::from_static;
        let host = headers
            .entry(header::HOST)
            .or_insert(constant("localhost"))
            .clone();
        headers.entry(names::FORWARDED_HOST).or_insert(host);
        headers
            .entry(names::FORWARDED_PROTO)
            .or_insert(constant(self.scheme));
        extend_list(headers, header::FORWARDED, &self.forwarded);
        extend_list(headers, names::FORWARDED_FOR, &self.forwarded_for);
    }
}

/// With two, or an odd one, a gateway and a function could each see another host.
pub(crate) fn check_host(headers: &HeaderMap) -> Result<(), CallError> {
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
pub(crate) fn count_hop(headers: &mut HeaderMap) -> Result<(), CallError> {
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
pub(crate) fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(header::COOKIE).iter();
    let cookies: Vec<_> = cookies.map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(line) = cookies.join(&b"; "[..]).try_into()
    {
        headers.insert(header::COOKIE, line);
    }
}

/// As one line, since many servers show a function only the first or the last.
fn extend_list(headers: &mut HeaderMap, name: HeaderName, last: &HeaderValue) {
    let mut list = last.clone();
    if headers.contains_key(&name) {
        let items = headers.get_all(&name).iter().chain([last]);
        let items: Vec<_> = items.map(HeaderValue::as_bytes).collect();
        list = items.join(&b", "[..]).try_into().unwrap_or(list);
    }
    headers.insert(name, list);
}

/// Removes the headers that belong to one connection, and Corelane's own.
pub(crate) fn keep_end_to_end(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let named_by_connection = (headers.get_all(header::CONNECTION).iter())
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok());
    let local = headers.keys().filter(|name| is_local(name)).cloned();
    for name in local.chain(named_by_connection).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn is_local(name: &HeaderName) -> bool {
    let hop_by_hop = matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    );
    hop_by_hop || name.as_str().starts_with(PREFIX)
}
