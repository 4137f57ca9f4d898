//! Gives the node its peers.

use std::{net::SocketAddr, time::Duration};

use corelane_proto::control::Membership;
use futures::future::join_all;
use http::uri::Authority;
use tokio::{net::lookup_host, time::timeout};

use super::Directory;
use crate::Node;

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

impl Node {
    pub(crate) async fn follow_membership(&self, change: Membership) {
        self.edit_directory(|directory| directory.apply(change));
        let addresses = self.peer_addresses();
        let addresses = addresses.iter().filter_map(|it| it.parse().ok());
        self.close_to_functions(addresses.collect()).await;
    }

    /// A name is looked up again for each connection, so it need not resolve yet.
    pub(crate) async fn join_standalone(&self, peers: &[String], own: SocketAddr) {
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
        let joined = Directory::standalone(members);
        self.edit_directory(|directory| *directory = joined);
        self.close_to_functions(found.concat()).await;
    }
}
