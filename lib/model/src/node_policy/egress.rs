//! Which addresses tenants may reach, through their functions or through the operator.

use std::{collections::BTreeSet, net::IpAddr, sync::LazyLock};

use ipnet::{IpNet, Ipv6Net};
use serde::{Deserialize, Serialize};

/// Loopback, link-local, multicast, and where clouds serve metadata over IPv6.
const CLOSED: &str = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 \
    ::/96 ::ffff:0:0/96 fe80::/10 ff00::/8 fd00:ec2::23/128 fd00:ec2::254/128 fd20:ce::254/128";
/// What clusters and clouds use inside, and tunnels that may end there. The
/// single address is Azure's host agent.
const PRIVATE: &str = "10.0.0.0/8 100.64.0.0/10 168.63.129.16/32 172.16.0.0/12 \
    192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 240.0.0.0/4 \
    64:ff9b:1::/48 2001::/32 2001:2::/48 2002::/16 fc00::/7 fec0::/10";
/// A NAT64 gateway turns the last 32 bits of these into an IPv4 address.
const NAT64: u128 = 0x0064_ff9b << 96;

/// No policy opens these.
pub static CLOSED_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| ranges(CLOSED));
/// A policy must name what it wants of these.
static PRIVATE_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| ranges(PRIVATE));

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EgressPolicy {
    pub allow: Vec<Opening>,
    /// Besides those that are private everywhere.
    pub private: Vec<IpNet>,
    /// Lead to agents at every node's address, so they are closed everywhere.
    pub node_ports: BTreeSet<u16>,
}

/// One entry of `egress.allow`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    pub ranges: BTreeSet<IpNet>,
    /// `None` is all of them.
    pub namespaces: Option<BTreeSet<String>>,
    /// `None` is all of them, and every protocol.
    pub ports: Option<BTreeSet<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Public,
    Private,
    Closed,
}

impl EgressPolicy {
    pub fn reach(&self, address: IpAddr) -> Reach {
        let address = address.to_canonical();
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        if is_in(&CLOSED_RANGES) {
            Reach::Closed
        } else if is_in(&self.private_ranges()) {
            Reach::Private
        } else {
            Reach::Public
        }
    }

    pub fn private_ranges(&self) -> Vec<IpNet> {
        let own = self.private.iter().copied().flat_map(with_nat64);
        PRIVATE_RANGES.iter().copied().chain(own).collect()
    }
}

fn ranges(text: &str) -> Vec<IpNet> {
    let parse = |word: &str| word.parse().expect("the ranges in this file are valid");
    let ranges = text.split_whitespace().map(parse);
    ranges.flat_map(with_nat64).collect()
}

fn with_nat64(range: IpNet) -> impl Iterator<Item = IpNet> {
    let translated = match range {
        IpNet::V4(range) => {
            let address = NAT64 | u128::from(range.network().to_bits());
            Ipv6Net::new(address.into(), 96 + range.prefix_len()).ok()
        }
        IpNet::V6(_) => None,
    };
    std::iter::once(range).chain(translated.map(IpNet::V6))
}
