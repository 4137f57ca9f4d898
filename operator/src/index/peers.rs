//! Tells agents of each other, and of the pools that serve what they do not.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
};

use corelane_model::{NodePolicy, Revision};
use corelane_proto::control::{Membership, Peer};

use super::{key::Key, policies::Policies};

type ByNode = Arc<BTreeMap<Key, Peer>>;

#[derive(Default)]
pub(super) struct Peers {
    /// The ready agents in each EndpointSlice, with their nodes.
    slices: HashMap<Key, Vec<(Key, SocketAddr)>>,
    leaving: BTreeSet<Key>,
    by_node: ByNode,
    pools: Pools,
}

/// The policies that some node has, and that take calls from other nodes.
#[derive(Default, PartialEq)]
pub(super) struct Pools(BTreeMap<Key, NodePolicy>);

pub(super) struct Changes {
    pub(super) peers_changed: bool,
    /// What they were, if they differ.
    pub(super) former_pools: Option<Pools>,
}

/// What one agent was last told.
pub(super) struct SentMembership {
    peers: ByNode,
    pool: String,
    is_leaving: bool,
}

impl Peers {
    pub(super) fn pools(&self) -> &Pools {
        &self.pools
    }

    /// Says whether that is new.
    pub(super) fn set_leaving(&mut self, node: &Key, is_leaving: bool) -> bool {
        match is_leaving {
            true => self.leaving.insert(node.clone()),
            false => self.leaving.remove(node),
        }
    }

    pub(super) fn set_slice(&mut self, slice: Key, agents: Option<Vec<(Key, SocketAddr)>>) {
        match agents {
            Some(agents) => self.slices.insert(slice, agents),
            None => self.slices.remove(&slice),
        };
    }

    /// Catches up with slices, nodes and policies.
    pub(super) fn refresh(&mut self, policies: &Policies) -> Changes {
        let default = NodePolicy::default();
        let mut addresses: Vec<_> = self.slices.values().flatten().collect();
        // The last one counts, so a node with both kinds of address is reached over IPv4.
        addresses.sort_by(|a, b| b.cmp(a));
        let addresses: HashMap<_, _> = addresses.into_iter().map(|(node, it)| (node, it)).collect();
        let (mut peers, mut pools) = (BTreeMap::new(), Pools::default());
        for node in policies.nodes() {
            let pool = policies.winner(node).cloned().unwrap_or_default();
            let policy = policies.get(&pool).map_or(&default, |it| it.resolved());
            if let Some(address) = addresses.get(node) {
                let peer = Peer {
                    address: address.to_string(),
                    pool: pool.to_string(),
                    closed: !policy.spill_over || self.leaving.contains(node),
                };
                peers.insert(node.clone(), peer);
            }
            if policy.spill_over {
                pools.0.entry(pool).or_insert_with(|| policy.clone());
            }
        }
        let peers_changed = *self.by_node != peers;
        if peers_changed {
            self.by_node = Arc::new(peers);
        }
        Changes {
            peers_changed,
            former_pools: (self.pools != pools).then(|| std::mem::replace(&mut self.pools, pools)),
        }
    }

    /// Only what differs from what the agent was `sent`, so that a change costs one entry.
    pub(super) fn changes_for(
        &self,
        node: &Key,
        pool: &str,
        sent: &mut Option<SentMembership>,
    ) -> Option<Membership> {
        let is_leaving = self.leaving.contains(node);
        let is_itself_unchanged =
            (sent.as_ref()).is_some_and(|it| it.pool == pool && it.is_leaving == is_leaving);
        let before = sent.replace(SentMembership {
            peers: self.by_node.clone(),
            pool: pool.to_owned(),
            is_leaving,
        });
        let reset = before.is_none();
        let before = before.map(|sent| sent.peers).unwrap_or_default();
        if is_itself_unchanged && Arc::ptr_eq(&before, &self.by_node) {
            return None;
        }
        let changed = (self.by_node.iter())
            .filter(|&(name, peer)| name != node && before.get(name) != Some(peer));
        let gone = (before.keys()).filter(|&name| name != node && !self.by_node.contains_key(name));
        let changes = Membership {
            pool: pool.to_owned(),
            leaving: is_leaving,
            reset,
            peers: (changed.map(|(name, peer)| (name.to_string(), peer.clone()))).collect(),
            gone: gone.map(ToString::to_string).collect(),
        };
        let is_empty = is_itself_unchanged && changes.peers.is_empty() && changes.gone.is_empty();
        (!is_empty).then_some(changes)
    }
}

impl Pools {
    pub(super) fn serving(&self, revision: &Revision) -> Vec<Key> {
        let serving = self.0.iter().filter(|(_, policy)| policy.admits(revision));
        serving.map(|(name, _)| name.clone()).collect()
    }
}
