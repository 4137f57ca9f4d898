//! Where the cluster's Services, pods and nodes lie outside the ranges that are private everywhere.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use corelane_model::{CLOSED_RANGES, EgressPolicy};
use ipnet::IpNet;

use super::{
    key::Key,
    messages::{Holder, PublicRanges},
};

/// The prefix lengths, for IPv4 and IPv6, of the largest range that Services could have before
/// there were ServiceCIDRs.
const SERVICE_RANGE: (u8, u8) = (12, 108);
/// Many network plugins ignore a node's podCIDR. They take addresses from blocks, so this much
/// around a pod is closed before its neighbours come.
const POD_BLOCK: (u8, u8) = (24, 64);

pub(super) struct Ranges {
    /// What needs no telling. In most clusters that is everything.
    private: Vec<IpNet>,
    held: HashMap<(Holder, Key), Vec<IpNet>>,
    /// How many objects have each, so that most pods come and go with no more work than this.
    counts: HashMap<(Holder, IpNet), usize>,
    is_stale: bool,
    public: PublicRanges,
}

impl Default for Ranges {
    fn default() -> Self {
        let private = EgressPolicy::default().private_ranges();
        Self {
            private: [private, CLOSED_RANGES.clone()].concat(),
            held: HashMap::new(),
            counts: HashMap::new(),
            is_stale: false,
            public: Arc::default(),
        }
    }
}

impl Ranges {
    pub(super) fn public(&self) -> &PublicRanges {
        &self.public
    }

    /// Catches up with what was set, and says whether the public ranges differ.
    pub(super) fn review(&mut self) -> bool {
        if !std::mem::take(&mut self.is_stale) {
            return false;
        }
        let public = self.merge().into();
        std::mem::replace(&mut self.public, public) != self.public
    }

    pub(super) fn set(&mut self, holder: Holder, key: Key, mut ranges: Vec<IpNet>) {
        ranges.retain(|range| !is_within(&self.private, range));
        for range in &mut ranges {
            if holder == Holder::Pod {
                *range = around(range, POD_BLOCK);
            }
            let count = self.counts.entry((holder, *range)).or_default();
            *count += 1;
            self.is_stale |= *count == 1;
        }
        let former = match ranges.is_empty() {
            true => self.held.remove(&(holder, key)),
            false => self.held.insert((holder, key), ranges),
        };
        for range in former.into_iter().flatten() {
            match self.counts.get_mut(&(holder, range)) {
                Some(count) if *count > 1 => *count -= 1,
                _ => self.is_stale |= self.counts.remove(&(holder, range)).is_some(),
            }
        }
    }

    fn merge(&self) -> Vec<IpNet> {
        let of = |kind| {
            let held = self.counts.keys().filter(move |(it, _)| *it == kind);
            held.map(|(_, range)| *range)
        };
        let mut all: Vec<_> = of(Holder::ServiceCidr).collect();
        // With no ServiceCIDR, cluster IPs are drawn at random from one range. The smallest that
        // holds them all is never wider than that, and is all of it after a few Services.
        let mut spans = BTreeMap::new();
        for ip in of(Holder::Service).filter(|ip| !is_within(&all, ip)) {
            let span = spans.entry(around(&ip, SERVICE_RANGE)).or_insert(ip);
            while !span.contains(&ip)
                && let Some(wider) = span.supernet()
            {
                *span = wider;
            }
        }
        all.extend(spans.into_values());
        all.extend(of(Holder::Node).chain(of(Holder::Pod)));
        IpNet::aggregate(&all)
    }
}

fn is_within(ranges: &[IpNet], range: &IpNet) -> bool {
    ranges.iter().any(|it| it.contains(range))
}

fn around(host: &IpNet, (ipv4, ipv6): (u8, u8)) -> IpNet {
    let length = if host.addr().is_ipv4() { ipv4 } else { ipv6 };
    IpNet::new_assert(host.addr(), length).trunc()
}

#[cfg(test)]
mod tests;
