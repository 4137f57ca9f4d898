use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

/// A port at every address, of whichever family a pod has. IPv6's wildcard takes IPv4 too.
pub fn everywhere(port: u16) -> SocketAddr {
    match UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)) {
        Ok(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        Err(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
    }
}
