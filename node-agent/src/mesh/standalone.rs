//! The peers that a standalone node is given by `--peer`.

use std::{net::SocketAddr, time::Duration};

use futures::future::join_all;
use http::uri::Authority;
use tokio::{net::lookup_host, time::timeout};

use super::directory::Directory;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Checks the value of `--peer`.
pub fn parse_peer(text: &str) -> Result<String, &'static str> {
    let is_plain = |it: &Authority| !it.host().is_empty() && !text.contains('@');
    let authority = text.parse().ok().filter(is_plain);
    match authority.and_then(|it| it.port_u16()) {
        Some(1..) => Ok(text.to_owned()),
        _ => Err("give HOST:PORT, such as 10.0.0.2:7070"),
    }
}

/// Also gives all of their addresses. A name is looked up again for each connection, so it need
/// not resolve yet.
pub(crate) async fn find_peers(peers: &[String], own: SocketAddr) -> (Directory, Vec<SocketAddr>) {
    let look_up = async |peer| match timeout(LOOKUP_TIMEOUT, lookup_host(peer)).await {
        Ok(Ok(addresses)) => addresses.collect(),
        _ => Vec::new(),
    };
    let found: Vec<Vec<SocketAddr>> = join_all(peers.iter().map(look_up)).await;
    let others = peers.iter().zip(&found);
    let members = others
        .filter(|(_, it)| !it.contains(&own))
        .map(|(peer, it)| {
            let name = it.first().map_or_else(|| peer.clone(), ToString::to_string);
            (name, peer.clone())
        });
    (Directory::standalone(members), found.concat())
}
