//! Sandboxes get the kinds of address that we have, so that the other kind fails at once.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;

use crate::{Result, error::Context};

#[derive(Clone, Copy)]
pub(super) struct IpVersions {
    pub(super) ipv4: bool,
    pub(super) ipv6: bool,
}

impl IpVersions {
    /// A host with no address yet is taken to be waiting for an IPv4 one.
    pub(super) fn of(addresses: &[IpAddr]) -> Self {
        let ipv6 = addresses.iter().any(IpAddr::is_ipv6);
        let ipv4 = !ipv6 || addresses.iter().any(IpAddr::is_ipv4);
        Self { ipv4, ipv6 }
    }
}

pub(super) fn own_addresses() -> Result<Vec<IpAddr>> {
    let found = getifaddrs().context("list our addresses")?;
    let addresses = found.filter_map(|it| {
        let address = it.address?;
        let ipv4 = address.as_sockaddr_in().map(|it| it.ip().into());
        ipv4.or(address.as_sockaddr_in6().map(|it| it.ip().into()))
    });
    Ok(addresses.filter(is_routable).collect())
}

/// Whether it means the same on a sandbox's link as on ours.
pub(super) fn is_routable(address: &IpAddr) -> bool {
    !address.is_loopback() && !matches!(address, IpAddr::V6(it) if it.is_unicast_link_local())
}
