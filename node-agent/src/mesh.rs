//! Hands calls to other agents, and takes theirs.
//!
//! The scheduler's `spill` module decides. A call is first offered, which may fail at no cost,
//! and is sent only to a peer that has just said yes.

mod directory;
mod forward;
#[cfg(test)]
mod fuzz;
mod joining;
mod outgoing;
mod remote;
mod service;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use corelane_proto::mesh::{Function, Offers};
use corelane_scheduler::spill::{Answer, EXCHANGE_TIMEOUT, Load};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

pub use self::joining::parse_peer;
pub(crate) use self::{
    directory::Directory,
    remote::Remote,
    service::{Caller, Service},
    wire::{decode_offers, encode_offers},
};
use crate::ingress::access::Access;

const LOCATE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Mesh {
    access: Access,
    pub(crate) node_name: String,
    /// What other agents know this one as.
    known_as: String,
    instance: u64,
    handed: AtomicU64,
    taken: AtomicU64,
    returned: AtomicU64,
    lost: AtomicU64,
}

/// Calls since the agent started.
pub(crate) struct Counts {
    /// Sent to a peer.
    pub(crate) handed: u64,
    /// Received from a peer.
    pub(crate) taken: u64,
    /// Of those handed, the ones that did not start there.
    pub(crate) returned: u64,
    /// Of those handed, the ones whose peer was lost.
    pub(crate) lost: u64,
}

impl Mesh {
    /// A standalone node gives its address, since its peers know nothing else of it.
    pub(crate) fn new(access: Access, node_name: String, address: Option<SocketAddr>) -> Self {
        Self {
            access,
            known_as: address.map_or_else(|| node_name.clone(), |it| it.to_string()),
            node_name,
            instance: rand::random(),
            handed: AtomicU64::new(0),
            taken: AtomicU64::new(0),
            returned: AtomicU64::new(0),
            lost: AtomicU64::new(0),
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts {
            handed: self.handed.load(Ordering::Relaxed),
            taken: self.taken.load(Ordering::Relaxed),
            returned: self.returned.load(Ordering::Relaxed),
            lost: self.lost.load(Ordering::Relaxed),
        }
    }

    /// `None` if the peer did not answer in time.
    pub(crate) async fn exchange(&self, peer: &Remote, mut offers: Offers) -> Option<Answer> {
        (offers.sender, offers.instance) = (self.known_as.clone(), self.instance);
        let asking = async { peer.client(&self.access).await?.exchange(offers).await };
        let answer = peer.note(timeout(EXCHANGE_TIMEOUT, asking).await)?;
        Some(Answer {
            load: Load::from_micros(&answer.load),
            taken: answer.taken,
        })
    }

    /// The first of these peers to say that it serves the function.
    pub(crate) async fn locate(&self, key: &str, peers: Vec<Remote>) -> Option<Remote> {
        let ask = |peer: Remote| async move {
            let function = Function {
                key: key.to_owned(),
                revision: String::new(),
            };
            let asking = async { peer.client(&self.access).await?.locate(function).await };
            let located = peer.note(timeout(LOCATE_TIMEOUT, asking).await)?;
            located.here.then_some(peer)
        };
        let mut answers: FuturesUnordered<_> = peers.into_iter().map(ask).collect();
        loop {
            if let Some(peer) = answers.next().await? {
                return Some(peer);
            }
        }
    }
}

fn count(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}
