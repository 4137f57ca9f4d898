//! Telling a function's log what the firewall refused.
//!
//! The firewall copies the head of each refused packet to a netlink socket, in
//! the messages of `linux/netfilter/nfnetlink_log.h`.

use std::{
    fs::File,
    io::{self, Read},
    net::Ipv4Addr,
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
};

use nix::{
    libc,
    sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType},
};
use tokio::io::Interest;
use tokio_util::task::AbortOnDropHandle;

use super::link::Links;
use crate::reactor;

pub(super) const LOG_GROUP: u16 = 7070;
/// A netlink header and a netfilter header.
const HEADER_BYTES: usize = 20;

#[derive(Debug, PartialEq, Eq)]
struct Refusal {
    source: Ipv4Addr,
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
                && let Some(logs) = links.logs_of(refusal.source)
            {
                logs.notice(&format!(
                    "egress to {} was refused: private addresses are closed until the \
                     FunctionPolicy's egress.allow lists them, and agents and link-local \
                     addresses always are",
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
    fn parse(message: &[u8]) -> Option<Self> {
        let mut attributes = message.get(HEADER_BYTES..)?;
        loop {
            let &[a, b, c, d] = attributes.first_chunk()?;
            let length = usize::from(u16::from_ne_bytes([a, b]));
            let value = attributes.get(4..length)?;
            if i32::from(u16::from_ne_bytes([c, d])) == libc::NFULA_PAYLOAD {
                return Self::of_packet(value);
            }
            attributes = attributes.get(length.next_multiple_of(4)..)?;
        }
    }

    fn of_packet(packet: &[u8]) -> Option<Self> {
        let header: &[u8; 20] = packet.first_chunk().filter(|header| header[0] >> 4 == 4)?;
        let address = |at: usize| {
            header[at..]
                .first_chunk::<4>()
                .map(|octets| Ipv4Addr::from(*octets))
        };
        let mut destination = address(16)?.to_string();
        let transport = packet.get(usize::from(header[0] & 0xf) * 4..)?;
        if let (libc::IPPROTO_TCP | libc::IPPROTO_UDP, &[_, _, high, low, ..]) =
            (header[9].into(), transport)
        {
            destination += &format!(":{}", u16::from_be_bytes([high, low]));
        }
        Some(Self {
            source: address(12)?,
            destination,
        })
    }
}

#[cfg(test)]
mod tests;
