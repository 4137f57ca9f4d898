//! Opens connections, with or without TLS.

use std::{io, sync::Arc};

use hyper_util::client::legacy::connect::{Connected, Connection};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// Either end of a connection.
pub type Stream = Box<dyn Duplex>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[derive(Clone, Default)]
pub struct Dialer {
    pub tls: Option<Arc<ClientConfig>>,
    /// The name that the server must prove, if it is not the host that is dialled.
    pub server_name: Option<String>,
}

impl Dialer {
    /// Takes `HOST:PORT`.
    pub async fn dial(&self, address: &str) -> io::Result<Stream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        self.secure(stream, address).await
    }

    /// Adds any TLS to a stream that leads to `address`.
    pub async fn secure(&self, stream: impl Duplex + 'static, address: &str) -> io::Result<Stream> {
        let Some(tls) = self.tls.clone() else {
            return Ok(Box::new(stream));
        };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = (self.server_name.as_deref()).unwrap_or(host.trim_matches(['[', ']']));
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(tls).connect(name, stream).await?;
        Ok(Box::new(stream))
    }
}
