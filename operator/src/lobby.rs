//! Bounds the connections whose other end has proved nothing.

use std::{
    net::IpAddr,
    sync::{Arc, Weak},
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use weak_table::WeakValueHashMap;

const SEATS: usize = 512;
/// An agent needs one, but behind a proxy many may share an address.
const SEATS_PER_ADDRESS: usize = 16;

pub(crate) struct Lobby {
    all: Arc<Semaphore>,
    by_address: WeakValueHashMap<IpAddr, Weak<Semaphore>>,
}

/// Free again once it is dropped.
pub(crate) type Seat = [OwnedSemaphorePermit; 2];

impl Lobby {
    pub(crate) fn new() -> Self {
        Self {
            all: Arc::new(Semaphore::new(SEATS)),
            by_address: WeakValueHashMap::new(),
        }
    }

    /// Closes the connections for which there is no seat.
    pub(crate) async fn accept(&mut self, listener: &TcpListener) -> (TcpStream, Seat) {
        loop {
            let (stream, remote) = corelane_auth::accept(listener).await;
            match self.seat(remote.ip()) {
                Some(seat) => return (stream, seat),
                None => tracing::debug!("refusing {remote}: too many strangers are connected"),
            }
        }
    }

    fn seat(&mut self, address: IpAddr) -> Option<Seat> {
        let new = || Arc::new(Semaphore::new(SEATS_PER_ADDRESS));
        let own = self.by_address.entry(address).or_insert_with(new);
        Some([
            own.try_acquire_owned().ok()?,
            self.all.clone().try_acquire_owned().ok()?,
        ])
    }
}

#[cfg(test)]
mod tests;
