//! Our nftables table. Each change to it is one transaction.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use super::{link, refusals::LOG_GROUP};
use crate::{Result, program::NFT};

/// Link-local (metadata services, other sandboxes), multicast and the like.
/// `egress.allow` does not open these.
const CLOSED: &str = "0.0.0.0/8, 127.0.0.0/8, 169.254.0.0/16, 224.0.0.0/4";
/// What clusters and clouds use inside. The single address is Azure's host agent.
const PRIVATE: &str = "10.0.0.0/8, 100.64.0.0/10, 168.63.129.16, 172.16.0.0/12, \
    192.0.0.0/24, 192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4";
/// Closed at every address, since other nodes' agents may be in an allowed or a public range.
const AGENT_PORT: u16 = 7070;

/// `uplinks` forward only because of us, and so they forward only our traffic.
pub(super) fn install(dns_servers: &[Ipv4Addr], uplinks: &[String]) -> Result<()> {
    let mut script = format!(
        "define links = \"{}*\"\ndefine sandboxes = {}\n\
         define closed = {{ {CLOSED} }}\ndefine private = {{ {PRIVATE} }}\n\
         define agent_port = {AGENT_PORT}\n{}",
        link::NAME_PREFIX,
        link::NETWORK,
        // nft takes no variable there.
        include_str!("firewall.nft").replace("LOG_GROUP", &LOG_GROUP.to_string()),
    );
    for server in dns_servers {
        for protocol in ["udp", "tcp"] {
            script += &format!(
                "add rule inet corelane dns ip daddr {server} {protocol} dport 53 accept\n"
            );
        }
    }
    for name in uplinks {
        script += &format!("add rule inet corelane forward iifname \"{name}\" drop\n");
    }
    apply(&script)
}

pub(super) fn allow(ranges: &[IpNet]) -> Result<()> {
    apply(&allow_script(ranges))
}

pub(super) fn remove() -> Result<()> {
    // Adding it first makes its absence no error.
    apply("add table inet corelane\ndelete table inet corelane\n")
}

fn allow_script(ranges: &[IpNet]) -> String {
    let ranges = ranges.iter().filter_map(|range| match range {
        IpNet::V4(range) => Some(*range),
        IpNet::V6(_) => None,
    });
    // A set refuses ranges that overlap.
    let ranges = Ipv4Net::aggregate(&ranges.collect());
    let ranges: Vec<_> = ranges.iter().map(Ipv4Net::to_string).collect();
    let mut script = "flush set inet corelane allowed\n".to_owned();
    if !ranges.is_empty() {
        script += &format!(
            "add element inet corelane allowed {{ {} }}\n",
            ranges.join(", ")
        );
    }
    script
}

fn apply(script: &str) -> Result<()> {
    NFT.run(&["-f", "-"], script)
}

#[cfg(test)]
mod tests;
