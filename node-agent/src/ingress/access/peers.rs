//! How an agent proves itself to another.

use std::io;

use corelane_auth::Stream;
use corelane_proto::header;
use http::HeaderMap;

use super::{key_store::KeyStore, mode::Mode};
use crate::common::sockets;

/// Gives a stream for HTTP/2, and the headers that each request on it needs.
pub(super) async fn dial(
    key_store: &KeyStore,
    mode: &Mode,
    address: &str,
) -> io::Result<(Stream, HeaderMap)> {
    let keys = key_store.current();
    let stream = match (mode, &keys.dialer.tls) {
        (_, Some(_)) => keys.dialer.dial(address).await?,
        (Mode::Kubernetes(_), None) => {
            return Err(io::Error::other("this node has no certificate yet"));
        }
        (_, None) => keys.dialer.dial(&roots_listener(address).await?).await?,
    };
    let mut headers = HeaderMap::new();
    if let Some(token) = keys.token.clone() {
        headers.insert(header::AUTHORIZATION, token);
    }
    Ok((stream, headers))
}

/// Without TLS, any user could take the port of a peer that is down, and be sent its calls.
async fn roots_listener(address: &str) -> io::Result<String> {
    for candidate in tokio::net::lookup_host(address).await? {
        if !candidate.ip().is_loopback() {
            let advice = "a peer beyond loopback needs --tls-cert, --tls-key and --token-file";
            return Err(io::Error::other(advice));
        }
        if sockets::is_root(candidate, None).await {
            return Ok(candidate.to_string());
        }
    }
    let cause = "no program of root's listens there";
    Err(io::Error::new(io::ErrorKind::ConnectionRefused, cause))
}
