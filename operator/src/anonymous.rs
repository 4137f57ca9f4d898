//! Bounds the connections of clients that have not authenticated.

use std::{
    net::IpAddr,
    sync::{Arc, Weak},
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use weak_table::WeakValueHashMap;

const TOTAL: usize = 512;
/// An agent needs one, but behind a proxy many may share an address.
const PER_ADDRESS: usize = 16;

pub(crate) struct AnonymousLimit {
    all: Arc<Semaphore>,
    by_address: WeakValueHashMap<IpAddr, Weak<Semaphore>>,
}

/// Free again once it is dropped.
pub(crate) type Permit = [OwnedSemaphorePermit; 2];

impl AnonymousLimit {
    pub(crate) fn new() -> Self {
        Self {
            all: Arc::new(Semaphore::new(TOTAL)),
            by_address: WeakValueHashMap::new(),
        }
    }

    /// Closes the connections for which there is no permit.
    pub(crate) async fn accept(&mut self, listener: &TcpListener) -> (TcpStream, Permit) {
        loop {
            let (stream, remote) = corelane_auth::accept(listener).await;
            match self.permit(remote.ip()) {
                Some(permit) => return (stream, permit),
                None => {
                    tracing::debug!("refusing {remote}: too many anonymous clients are connected")
                }
            }
        }
    }

    fn permit(&mut self, address: IpAddr) -> Option<Permit> {
        let new = || Arc::new(Semaphore::new(PER_ADDRESS));
        let own = self.by_address.entry(address).or_insert_with(new);
        Some([
            own.try_acquire_owned().ok()?,
            self.all.clone().try_acquire_owned().ok()?,
        ])
    }
}

#[cfg(test)]
mod tests;
