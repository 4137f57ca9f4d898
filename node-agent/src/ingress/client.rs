//! The other end of a connection to the node.

use std::{net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::{access::Channel, activity::Activity};
use crate::common::headers::names;

pub(super) struct Client {
    channel: Channel,
    /// `None` at the outbound port, whose connections are bounded by their number.
    activity: Option<Arc<Activity>>,
    scheme: &'static str,
    forwarded: HeaderValue,
    forwarded_for: HeaderValue,
}

impl Client {
    /// One that has proved nothing.
    pub(super) fn new(address: IpAddr) -> Self {
        let channel = Channel::cleartext((address, 0).into(), (address, 0).into());
        Self::over(channel, None)
    }

    pub(super) fn over(channel: Channel, activity: Option<Arc<Activity>>) -> Self {
        let address = channel.remote().ip().to_canonical();
        let scheme = if channel.is_tls() { "https" } else { "http" };
        let value = |text: String| text.try_into().expect("an address suits a header");
        Self {
            channel,
            activity,
            scheme,
            forwarded: value(match address {
                IpAddr::V4(_) => format!("for={address};proto={scheme}"),
                IpAddr::V6(_) => format!("for=\"[{address}]\";proto={scheme}"),
            }),
            forwarded_for: value(address.to_string()),
        }
    }

    pub(super) fn channel(&self) -> &Channel {
        &self.channel
    }

    pub(super) fn address(&self) -> IpAddr {
        self.channel.remote().ip().to_canonical()
    }

    /// A call or another agent has been let in, which lifts the connection's tighter limits.
    pub(super) fn note_admitted(&self) {
        if let Some(activity) = &self.activity {
            activity.note_admitted();
        }
    }

    /// Adds this hop to what earlier proxies said.
    pub(super) fn introduce(&self, headers: &mut HeaderMap) {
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
