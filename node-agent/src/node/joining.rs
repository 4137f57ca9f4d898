//! Gives the node its peers.

use std::net::SocketAddr;

use corelane_proto::control::Membership;

use super::Node;
use crate::mesh;

impl Node {
    pub(crate) async fn follow_membership(&self, change: Membership) {
        self.edit_directory(|directory| directory.apply(change));
        let addresses = self.peer_addresses();
        let addresses = addresses.iter().filter_map(|it| it.parse().ok());
        self.close_to_functions(addresses.collect()).await;
    }

    pub(crate) async fn join_standalone(&self, peers: &[String], own: SocketAddr) {
        let (joined, addresses) = mesh::find_peers(peers, own).await;
        self.edit_directory(|directory| *directory = joined);
        self.close_to_functions(addresses).await;
    }
}
