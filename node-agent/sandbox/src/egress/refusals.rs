//! Telling a function's log what the firewall refused.
//!
//! The firewall copies the head of each refused packet to a netlink socket, in
//! the messages of `linux/netfilter/nfnetlink_log.h`. We send one and read two
//! attributes of another, which is too little to be worth a netlink crate.

use std::{
    fs::File,
    io::{self, Read},
    net::{IpAddr, SocketAddr},
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
};

use nix::{
    libc,
    sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, sockopt},
};
use tokio::io::Interest;
use tokio_util::task::AbortOnDropHandle;

use super::link::Links;
use crate::reactor;

pub(super) const LOG_GROUP: u16 = 7070;
/// A netlink header and a netfilter header.
const HEADER_BYTES: usize = 20;
/// Holds a full burst from each of many tenants, so that none crowds another out.
const BUFFER_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    /// The index of the interface where it arrived, which no sender can forge.
    interface: u32,
    destination: String,
}

pub(super) fn report(links: Arc<Links>) -> io::Result<AbortOnDropHandle<()>> {
    let socket = reactor::register(subscribe()?, Interest::READABLE)?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let mut buffer = vec![0; 8192];
        loop {
            let receive = |mut socket: &File| socket.read(&mut buffer);
            let length = match socket.async_io(Interest::READABLE, receive).await {
                Ok(length) => length,
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => continue,
                Err(error) => return tracing::warn!("cannot read refused connections: {error}"),
            };
            if let Some(refusal) = Refusal::parse(&buffer[..length])
                && let Some(logs) = links.logs_of(refusal.interface)
            {
                logs.notice(&format!(
                    "egress to {} was refused: private addresses and the cluster's own are closed \
                     until the FunctionPolicy's egress.allow lists them, and agents and \
                     link-local addresses always are",
                    refusal.destination
                ));
            }
        }
    })))
}

fn subscribe() -> io::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let netfilter = SockProtocol::NetlinkNetFilter;
    let socket = socket::socket(AddressFamily::Netlink, SockType::Raw, flags, netfilter)?;
    socket::setsockopt(&socket, sockopt::RcvBufForce, &BUFFER_BYTES)?;
    let mut attributes = Vec::new();
    for (kind, value) in [
        (libc::NFULA_CFG_CMD, &[libc::NFULNL_CFG_CMD_BIND as u8][..]),
        (
            libc::NFULA_CFG_MODE,
            &[0, 0, 0, 64, libc::NFULNL_COPY_PACKET as u8, 0],
        ),
        // One packet to a message, sent at once.
        (libc::NFULA_CFG_QTHRESH, &1_u32.to_be_bytes()),
    ] {
        push_attribute(&mut attributes, kind, value);
    }
    let kind = (libc::NFNL_SUBSYS_ULOG << 8 | libc::NFULNL_MSG_CONFIG) as u16;
    let message = [
        &((HEADER_BYTES + attributes.len()) as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 10], // sequence number, port, address family and version
        &LOG_GROUP.to_be_bytes(),
        &attributes,
    ];
    socket::send(socket.as_raw_fd(), &message.concat(), MsgFlags::empty())?;
    Ok(socket)
}

fn push_attribute(message: &mut Vec<u8>, kind: libc::c_int, value: &[u8]) {
    message.extend((4 + value.len() as u16).to_ne_bytes());
    message.extend((kind as u16).to_ne_bytes());
    message.extend(value);
    message.resize(message.len().next_multiple_of(4), 0);
}

impl Refusal {
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let interface = attribute(message, libc::NFULA_IFINDEX_INDEV)?;
        Some(Self {
            interface: u32::from_be_bytes(interface.try_into().ok()?),
            destination: destination(attribute(message, libc::NFULA_PAYLOAD)?)?,
        })
    }
}

fn attribute(message: &[u8], kind: libc::c_int) -> Option<&[u8]> {
    let mut attributes = message.get(HEADER_BYTES..)?;
    loop {
        let &[a, b, c, d] = attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(4..length)?;
        if i32::from(u16::from_ne_bytes([c, d])) == kind {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn destination(packet: &[u8]) -> Option<String> {
    let first = packet.first()?;
    let (address, protocol, header_bytes) = match first >> 4 {
        4 => {
            let address = IpAddr::from(*packet.get(16..)?.first_chunk::<4>()?);
            (address, packet[9], usize::from(first & 0xf) * 4)
        }
        6 => {
            let address = IpAddr::from(*packet.get(24..)?.first_chunk::<16>()?);
            (address, packet[6], 40)
        }
        _ => return None,
    };
    Some(match (protocol.into(), packet.get(header_bytes..)?) {
        (libc::IPPROTO_TCP | libc::IPPROTO_UDP, &[_, _, high, low, ..]) => {
            SocketAddr::new(address, u16::from_be_bytes([high, low])).to_string()
        }
        _ => address.to_string(),
    })
}

#[cfg(test)]
mod tests;
