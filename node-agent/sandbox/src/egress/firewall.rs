//! Our nftables table. Each change to it is one transaction.

use std::{
    fmt::Display,
    net::{IpAddr, SocketAddr},
};

use corelane_model::{CLOSED_RANGES, EgressPolicy};
use ipnet::IpNet;

use super::{forwarding::Plan, link, refusals::LOG_GROUP};
use crate::{Result, program::NFT};

/// Closed at every address, which covers Services, load balancers and agents yet to be known.
const AGENT_PORT: u16 = 7070;

/// All that decides where functions may connect.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Destinations {
    pub(super) policy: EgressPolicy,
    /// Where other agents listen.
    pub(super) peers: Vec<SocketAddr>,
    /// The public ranges of the cluster's Services, pods and nodes.
    pub(super) cluster: Vec<IpNet>,
    /// Our own addresses.
    pub(super) own: Vec<IpAddr>,
}

pub(super) fn install(dns_servers: &[IpAddr], plan: &Plan, first: &Destinations) -> Result<()> {
    let mut script = format!(
        "define links = \"{}*\"\n{}",
        link::NAME_PREFIX,
        // nft takes no variable there.
        include_str!("firewall.nft").replace("LOG_GROUP", &LOG_GROUP.to_string()),
    );
    let servers = dns_servers.iter().copied().map(IpNet::from);
    for to in match_ranges(servers) {
        script += &rule("dns", format!("{to} {} accept", match_ports([53])));
    }
    // What forwards only because of us forwards only our traffic.
    for name in &plan.ipv4_uplinks {
        let drop = format!("meta nfproto ipv4 iifname \"{name}\" drop");
        script += &rule("forward", drop);
    }
    if plan.turns_on_ipv6 {
        script += &rule("forward", "meta nfproto ipv6 drop");
    }
    apply(&(script + &first.script(|_| 0)))
}

pub(super) fn remove() -> Result<()> {
    // Adding it first makes its absence no error.
    apply("add table inet corelane\ndelete table inet corelane\n")
}

pub(super) fn apply(script: &str) -> Result<()> {
    NFT.run(&["-f", "-"], script)
}

impl Destinations {
    /// `group_of` gives the interface group of a namespace's sandboxes.
    pub(super) fn script(&self, group_of: impl Fn(&str) -> u32) -> String {
        let refuse = |to: String| format!("{to} goto refuse");
        let closed = CLOSED_RANGES.iter().copied().chain([link::IPV6_NETWORK]);
        let mut rules: Vec<_> = match_ranges(closed).map(refuse).collect();
        let ports = self.policy.node_ports.iter().chain([&AGENT_PORT]);
        rules.push(refuse(format!("tcp dport {}", set(ports))));
        rules.extend(self.match_peers().map(refuse));
        for opening in &self.policy.allow {
            let (namespaces, ports) = (opening.namespaces.as_ref(), opening.ports.as_ref());
            if namespaces.is_some_and(|it| it.is_empty()) || ports.is_some_and(|it| it.is_empty()) {
                continue;
            }
            let groups = namespaces.map(|all| all.iter().map(|name| group_of(name)));
            let from = groups.map_or_else(String::new, |all| format!("iifgroup {} ", set(all)));
            let ports = ports.map_or_else(String::new, |all| match_ports(all) + " ");
            let ranges = match_ranges(opening.ranges.iter().copied());
            rules.extend(ranges.map(|to| format!("{from}{to} {ports}accept")));
        }
        rules.extend(match_ranges(self.private()).map(refuse));
        let rules = rules.iter().map(|text| rule("destinations", text));
        "flush chain inet corelane destinations\n".to_owned() + &rules.collect::<String>()
    }

    /// Over IPv6, pods and nodes often have public addresses, beside those of the agents.
    fn private(&self) -> impl Iterator<Item = IpNet> {
        let peers = self.peers.iter().map(|peer| peer.ip().to_canonical());
        let around = peers.chain(self.own.iter().copied()).map(|address| {
            let length = if address.is_ipv6() { 64 } else { 32 };
            IpNet::new_assert(address, length)
        });
        let mut policy = self.policy.clone();
        policy.private.extend(&self.cluster);
        policy.private_ranges().into_iter().chain(around)
    }

    fn match_peers(&self) -> impl Iterator<Item = String> {
        let peers = self.peers.iter().filter(|peer| peer.port() != AGENT_PORT);
        let peers = peers.map(|peer| (peer.ip().to_canonical(), peer.port()));
        let pairs = peers.map(|(ip, port)| (ip, format!("{ip} . {port}")));
        by_family("daddr . tcp dport", pairs.collect())
    }
}

fn match_ranges(ranges: impl Iterator<Item = IpNet>) -> impl Iterator<Item = String> {
    // A set refuses ranges that overlap.
    let ranges = IpNet::aggregate(&ranges.map(|range| range.trunc()).collect());
    let ranges = ranges.iter().map(|range| (range.addr(), range.to_string()));
    by_family("daddr", ranges.collect())
}

fn match_ports(ports: impl IntoIterator<Item: Display>) -> String {
    format!("meta l4proto {{ 6, 17 }} th dport {}", set(ports))
}

/// One match for each family that has elements.
fn by_family(key: &str, elements: Vec<(IpAddr, String)>) -> impl Iterator<Item = String> {
    let (ipv4, ipv6): (Vec<_>, Vec<_>) = elements.into_iter().partition(|(ip, _)| ip.is_ipv4());
    let families = [("ip", ipv4), ("ip6", ipv6)].into_iter();
    let families = families.filter(|(_, all)| !all.is_empty());
    families.map(move |(family, all)| format!("{family} {key} {}", set(all.iter().map(|it| &it.1))))
}

fn set(elements: impl IntoIterator<Item: Display>) -> String {
    let elements: Vec<_> = elements.into_iter().map(|it| it.to_string()).collect();
    format!("{{ {} }}", elements.join(", "))
}

fn rule(chain: &str, text: impl Display) -> String {
    format!("add rule inet corelane {chain} {text}\n")
}

#[cfg(test)]
mod tests;
