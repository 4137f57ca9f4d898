//! Opens a caller's connection, and says what that alone proves.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use corelane_auth::{
    Stream,
    tls::{AGENT_NAME, Holder},
};
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::OnceCell,
};
use tokio_rustls::LazyConfigAcceptor;

use super::{hosts::Hosts, key_store::KeyStore};
use crate::common::sockets;

const TLS_HANDSHAKE: u8 = 0x16;
/// A connection is asked to close when its certificate expires. This covers requests on their way.
const EXPIRY_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Channel {
    is_tls: bool,
    remote: SocketAddr,
    local: SocketAddr,
    certificate: Option<(Role, Holder)>,
    is_roots: OnceCell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Agent,
    Gateway,
}

impl Channel {
    pub(crate) fn cleartext(local: SocketAddr, remote: SocketAddr) -> Self {
        Self {
            is_tls: false,
            remote,
            local,
            certificate: None,
            is_roots: OnceCell::new(),
        }
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.is_tls
    }

    pub(crate) fn remote(&self) -> SocketAddr {
        self.remote
    }

    /// When the client's certificate does.
    pub(crate) fn expires(&self) -> Option<SystemTime> {
        self.certificate.as_ref().map(|(_, holder)| holder.expires)
    }

    pub(super) fn gateway(&self) -> Option<&str> {
        self.holder(Role::Gateway)
    }

    pub(super) fn is_agents(&self) -> bool {
        self.holder(Role::Agent).is_some()
    }

    pub(super) async fn is_roots(&self) -> bool {
        let look_up = || sockets::is_root(self.remote, Some(self.local));
        *Box::pin(self.is_roots.get_or_init(look_up)).await
    }

    fn holder(&self, wanted: Role) -> Option<&str> {
        let (role, holder) = self.certificate.as_ref()?;
        let is_current = SystemTime::now() < holder.expires + EXPIRY_GRACE;
        (*role == wanted && is_current).then_some(&holder.name)
    }
}

/// Probes come without TLS, so the first byte decides.
pub(super) async fn open<S: AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static>(
    key_store: &KeyStore,
    hosts: Option<&Hosts>,
    stream: TcpStream,
    below_tls: impl FnOnce(TcpStream) -> S,
) -> io::Result<(Stream, Channel)> {
    let mut channel = Channel::cleartext(stream.local_addr()?, stream.peer_addr()?);
    let mut first = [0];
    stream.peek(&mut first).await?;
    let stream = below_tls(stream);
    if first != [TLS_HANDSHAKE] {
        return Ok((Box::new(stream), channel));
    }
    let hello = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    // Each role has its own authorities, so that neither can pass for the other.
    let keys = key_store.current();
    let (role, config) = match hello.client_hello().server_name() {
        Some(AGENT_NAME) => (Role::Agent, &keys.for_agents),
        _ => (Role::Gateway, &keys.for_callers),
    };
    let config = config.clone();
    let config = config.ok_or_else(|| io::Error::other("this node has no certificate"))?;
    let greeting = hello.client_hello();
    let host = greeting.server_name().filter(|_| role == Role::Gateway);
    let config = (host.and_then(|host| hosts?.server_config(host, &config))).unwrap_or(config);
    let stream = hello.into_stream(config).await?;
    let shown = stream.get_ref().1.peer_certificates();
    let holder = shown.and_then(|chain| Holder::of(chain.first()?));
    (channel.is_tls, channel.certificate) = (true, holder.map(|holder| (role, holder)));
    Ok((Box::new(stream), channel))
}
