//! Bounds the connections of clients that have not authenticated.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use corelane_auth::{KeyedLimiter, Permit};
use tokio::net::{TcpListener, TcpStream};

const TOTAL: usize = 512;
/// An agent needs one, but behind a proxy many may share an address.
const PER_ADDRESS: usize = 16;

pub(crate) struct AnonymousLimit(KeyedLimiter<IpAddr>);

impl AnonymousLimit {
    pub(crate) fn new() -> Self {
        Self(KeyedLimiter::with_total(PER_ADDRESS, TOTAL))
    }

    /// Closes the connections for which there is no permit.
    pub(crate) async fn accept(&self, listener: &TcpListener) -> (TcpStream, Permit) {
        loop {
            let (stream, remote) = corelane_auth::accept(listener).await;
            if let Ok(permit) = self.0.try_acquire(remote.ip()) {
                return (stream, permit);
            }
            tracing::debug!("refusing {remote}: too many anonymous clients are connected");
        }
    }
}
