//! Which headers pass between a caller and a function.

pub(crate) mod messages;
pub(crate) mod names;
pub(crate) mod trace;

use corelane_proto::header::PREFIX;
use http::{HeaderMap, HeaderName, header};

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
