//! Tells agents of each other, and of the pools that serve what they do not.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
};

use corelane_model::NodePolicy;
use corelane_proto::control::{Membership, Peer};

use super::{Index, Key, NodeInfo};

type Peers = Arc<BTreeMap<Key, Peer>>;

#[derive(Default)]
pub(super) struct PeerList {
    /// The ready agents in each EndpointSlice, with their nodes.
    slices: HashMap<Key, Vec<(Key, SocketAddr)>>,
    leaving: BTreeSet<Key>,
    peers: Peers,
    /// The policies that some node has, and that take calls from other nodes.
    pools: BTreeMap<Key, NodePolicy>,
}

/// What one agent was last told.
pub(super) struct Told {
    peers: Peers,
    pool: String,
    is_leaving: bool,
}

impl Index {
    pub(super) fn set_machine(&mut self, node: Key, machine: Option<NodeInfo>) {
        let is_leaving = machine.as_ref().is_some_and(|it| it.is_leaving);
        let labels = machine.map(|it| it.labels);
        let leaving_changed = match is_leaving {
            true => self.roster.leaving.insert(node.clone()),
            false => self.roster.leaving.remove(&node),
        };
        // Most changes of a Node are to its status.
        if leaving_changed || self.nodes.get(&node) != labels.as_ref() {
            self.set_node(node.clone(), labels);
            self.behind.insert(node);
            self.refresh_roster();
        }
    }

    pub(super) fn set_agents(&mut self, slice: Key, agents: Option<Vec<(Key, SocketAddr)>>) {
        match agents {
            Some(agents) => self.roster.slices.insert(slice, agents),
            None => self.roster.slices.remove(&slice),
        };
        self.refresh_roster();
    }

    pub(super) fn refresh_roster(&mut self) {
        if !self.is_listed() {
            return;
        }
        let default = NodePolicy::default();
        let mut addresses: Vec<_> = self.roster.slices.values().flatten().collect();
        // The last one counts, so a node with two families is reached over IPv4.
        addresses.sort_by(|a, b| b.cmp(a));
        let addresses: HashMap<_, _> = addresses.into_iter().map(|(node, it)| (node, it)).collect();
        let (mut peers, mut pools) = (BTreeMap::new(), BTreeMap::new());
        for node in self.nodes.keys() {
            let pool = self.winner(node).unwrap_or_default();
            let policy = self.policies.get(&pool).map_or(&default, |it| &it.resolved);
            if let Some(address) = addresses.get(node) {
                let peer = Peer {
                    address: address.to_string(),
                    pool: pool.to_string(),
                    closed: !policy.spill_over || self.roster.leaving.contains(node),
                };
                peers.insert(node.clone(), peer);
            }
            if policy.spill_over {
                pools.entry(pool).or_insert_with(|| policy.clone());
            }
        }
        if *self.roster.peers != peers {
            self.roster.peers = Arc::new(peers);
            self.behind.extend(self.agents.keys().cloned());
        }
        if self.roster.pools != pools {
            self.roster.pools = pools;
            for key in self.function_keys() {
                self.refresh_pools(&key);
            }
        }
    }

    /// Follows a change in which pools serve a function.
    pub(super) fn refresh_pools(&mut self, key: &Key) {
        let Some(function) = self.functions.get_mut(key) else {
            return;
        };
        let revision = function.stable_revision().or(function.latest_revision());
        let pools: Vec<_> = (self.roster.pools.iter())
            .filter(|(_, policy)| revision.is_some_and(|revision| policy.admits(revision)))
            .map(|(name, _)| name.clone())
            .collect();
        if function.pools == pools {
            return;
        }
        let others: Vec<_> = (self.agents.iter())
            .filter(|(_, agent)| revision.is_none_or(|it| !agent.policy.admits(it)))
            .map(|(node, _)| node.clone())
            .collect();
        function.pools = pools;
        others.iter().for_each(|node| self.send_to(node, key));
    }
}

impl PeerList {
    /// Only what differs from what the agent was `told`, so that a change costs one entry.
    pub(super) fn news(
        &self,
        node: &Key,
        pool: &str,
        told: &mut Option<Told>,
    ) -> Option<Membership> {
        let is_leaving = self.leaving.contains(node);
        let stands_as_told =
            (told.as_ref()).is_some_and(|it| it.pool == pool && it.is_leaving == is_leaving);
        let before = told.replace(Told {
            peers: self.peers.clone(),
            pool: pool.to_owned(),
            is_leaving,
        });
        let reset = before.is_none();
        let before = before.map(|told| told.peers).unwrap_or_default();
        if stands_as_told && Arc::ptr_eq(&before, &self.peers) {
            return None;
        }
        let changed = (self.peers.iter())
            .filter(|&(name, peer)| name != node && before.get(name) != Some(peer));
        let gone = (before.keys()).filter(|&name| name != node && !self.peers.contains_key(name));
        let news = Membership {
            pool: pool.to_owned(),
            leaving: is_leaving,
            reset,
            peers: (changed.map(|(name, peer)| (name.to_string(), peer.clone()))).collect(),
            gone: gone.map(ToString::to_string).collect(),
        };
        (!stands_as_told || !news.peers.is_empty() || !news.gone.is_empty()).then_some(news)
    }
}
