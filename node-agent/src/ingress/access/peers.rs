//! How agents prove themselves to each other.

use std::io;

use corelane_auth::{Right, Stream};
use corelane_proto::header;
use futures::future::BoxFuture;
use http::{HeaderMap, request::Parts};

use super::{Access, Mode};
use crate::{common::sockets, ingress::client::Client, mesh::Connector};

impl Connector for Access {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<(Stream, HeaderMap)>> {
        Box::pin(self.dial_peer(address))
    }
}

impl Access {
    /// Gives a stream for HTTP/2, and the headers that each request on it needs.
    async fn dial_peer(&self, address: &str) -> io::Result<(Stream, HeaderMap)> {
        let keys = self.0.key_store.current();
        let stream = match (&self.0.mode, &keys.dialer.tls) {
            (_, Some(_)) => keys.dialer.dial(address).await?,
            (Mode::Kubernetes(_), None) => {
                return Err(io::Error::other("this node has no certificate yet"));
            }
            (_, None) => keys.dialer.dial(&roots_listener(address).await?).await?,
        };
        let mut headers = HeaderMap::new();
        if let Some(token) = keys.token.clone() {
            headers.insert(header::AUTHORIZATION, token);
        }
        Ok((stream, headers))
    }

    pub(crate) async fn is_peer(&self, head: &Parts, client: &Client) -> bool {
        match self.0.mode {
            Mode::Kubernetes(_) => client.channel.is_agents(),
            _ => self.check(head, client, Right::status("")).await.is_ok(),
        }
    }
}

/// Without TLS, any user could take the port of a peer that is down, and be sent its calls.
async fn roots_listener(address: &str) -> io::Result<String> {
    for candidate in tokio::net::lookup_host(address).await? {
        if !candidate.ip().is_loopback() {
            let advice = "a peer beyond loopback needs --tls-cert, --tls-key and --token-file";
            return Err(io::Error::other(advice));
        }
        if sockets::is_root(candidate, None).await {
            return Ok(candidate.to_string());
        }
    }
    let cause = "no program of root's listens there";
    Err(io::Error::new(io::ErrorKind::ConnectionRefused, cause))
}
