//! The other end of a connection to the node.

use std::{
    net::IpAddr,
    sync::{Arc, atomic::AtomicBool},
};

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::access::Channel;
use crate::common::headers::names;

/// The other end of a caller's connection.
pub(crate) struct Client {
    pub(crate) address: IpAddr,
    pub(crate) channel: Channel,
    /// Whether a call or another agent has been let in on this connection.
    pub(crate) is_admitted: Arc<AtomicBool>,
    scheme: &'static str,
    forwarded: HeaderValue,
    forwarded_for: HeaderValue,
}

impl Client {
    /// One that has proved nothing.
    pub(crate) fn new(address: IpAddr) -> Self {
        let channel = Channel::cleartext((address, 0).into(), (address, 0).into());
        Self::over(channel, Arc::default())
    }

    pub(crate) fn over(channel: Channel, is_admitted: Arc<AtomicBool>) -> Self {
        let address = channel.remote.ip().to_canonical();
        let scheme = if channel.is_tls { "https" } else { "http" };
        let value = |text: String| text.try_into().expect("an address suits a header");
        Self {
            address,
            channel,
            is_admitted,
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
