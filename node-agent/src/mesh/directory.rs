//! Which other agents there are, and which of them serve what this node does not.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use corelane_proto::control::Membership;
use rand::seq::IndexedRandom;

use super::remote::Remote;

/// How many peers are asked at once whether they serve a function.
const MOST_ASKED: usize = 8;

#[derive(Default)]
pub(crate) struct Directory {
    pool: String,
    is_leaving: bool,
    /// Nobody says what peers serve, so any of them may have any function.
    is_standalone: bool,
    /// By the name that each gives as a sender.
    members: BTreeMap<String, Member>,
    /// The pools that serve each function that this node does not.
    elsewhere: HashMap<String, Pools>,
    /// Worked out on first use, so that a call costs the same in a cluster of any size.
    staying: HashMap<Option<Pools>, Arc<[Remote]>>,
}

type Pools = Arc<[String]>;

struct Member {
    remote: Remote,
    pool: String,
    is_closed: bool,
}

impl Directory {
    /// Takes the name and the address of each peer.
    pub(crate) fn standalone(addresses: impl IntoIterator<Item = (String, String)>) -> Self {
        let member = |address| Member {
            remote: Remote::new(address),
            pool: String::new(),
            is_closed: false,
        };
        let members = addresses.into_iter().map(|(name, it)| (name, member(it)));
        Self {
            is_standalone: true,
            members: members.collect(),
            ..Self::default()
        }
    }

    pub(crate) fn apply(&mut self, change: Membership) {
        (self.pool, self.is_leaving) = (change.pool, change.leaving);
        for (node, peer) in &change.peers {
            let known = self.members.remove(node).map(|member| member.remote);
            let known = known.filter(|remote| remote.address() == peer.address);
            let member = Member {
                remote: known.unwrap_or_else(|| Remote::new(peer.address.clone())),
                pool: peer.pool.clone(),
                is_closed: peer.closed,
            };
            self.members.insert(node.clone(), member);
        }
        for node in &change.gone {
            self.members.remove(node);
        }
        if change.reset {
            (self.members).retain(|node, _| change.peers.contains_key(node));
        }
        self.staying.clear();
    }

    /// With no pools, the function is served here or nowhere.
    pub(crate) fn set_elsewhere(&mut self, key: &str, pools: Vec<String>) {
        match pools.is_empty() {
            true => self.elsewhere.remove(key),
            false => self.elsewhere.insert(key.to_owned(), pools.into()),
        };
    }

    pub(crate) fn is_elsewhere(&self, key: &str) -> bool {
        self.elsewhere.contains_key(key)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub(crate) fn member(&self, name: &str) -> Option<Remote> {
        self.members.get(name).map(|member| member.remote.clone())
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        let members = self.members.values();
        members.map(|it| it.remote.address().to_owned()).collect()
    }

    /// Those to spill to. A node's own pool serves all that it does, and others may serve some.
    pub(crate) fn neighbours(&mut self) -> Arc<[Remote]> {
        let own = self.staying_in(Some([self.pool.clone()].into()));
        match own.is_empty() {
            true => self.staying_in(None),
            false => own,
        }
    }

    /// Those that may take a function that this node lacks or, if it `is_known`, cannot fit.
    pub(crate) fn servers(&mut self, key: &str, is_known: bool) -> Option<Arc<[Remote]>> {
        let pools = self.pools_for(key, is_known)?;
        Some(self.staying_in(pools))
    }

    /// A few of the same, and then a few that are leaving but still better than nobody.
    pub(crate) fn last_resorts(&self, key: &str, is_known: bool) -> [Vec<Remote>; 2] {
        let Some(pools) = self.pools_for(key, is_known) else {
            return Default::default();
        };
        [false, true].map(|is_closed| {
            let all = self.select(pools.as_ref(), is_closed);
            all.sample(&mut rand::rng(), MOST_ASKED).cloned().collect()
        })
    }

    pub(crate) fn hang_up_idle(&self) {
        (self.members.values()).for_each(|member| member.remote.hang_up_if_idle());
    }

    /// The inner `None` stands for every pool.
    fn pools_for(&self, key: &str, is_known: bool) -> Option<Option<Pools>> {
        match self.elsewhere.get(key) {
            _ if self.members.is_empty() => None,
            Some(pools) => Some(Some(pools.clone())),
            None => (self.is_standalone || is_known).then_some(None),
        }
    }

    fn staying_in(&mut self, pools: Option<Pools>) -> Arc<[Remote]> {
        if let Some(known) = self.staying.get(&pools) {
            return known.clone();
        }
        let found: Arc<[_]> = self.select(pools.as_ref(), false).into();
        self.staying.insert(pools, found.clone());
        found
    }

    fn select(&self, pools: Option<&Pools>, is_closed: bool) -> Vec<Remote> {
        (self.members.values())
            .filter(|it| it.is_closed == is_closed)
            .filter(|it| pools.is_none_or(|pools| pools.contains(&it.pool)))
            .map(|it| it.remote.clone())
            .collect()
    }
}
