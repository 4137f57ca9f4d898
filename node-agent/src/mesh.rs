//! Forwards calls to other agents, which take them through their ingress.
//!
//! The scheduler's `spill` module decides. A call is first offered, which may fail at no cost,
//! and is sent only to a peer that has just said yes.

mod directory;
mod forward;
#[cfg(test)]
mod fuzz;
mod ledger;
mod outgoing;
mod remote;
mod standalone;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use corelane_proto::mesh::{Function, Offers};
use corelane_scheduler::{
    CallKey,
    spill::{Answer, EXCHANGE_TIMEOUT, Load},
};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use self::ledger::{Event, Ledger};
pub use self::standalone::parse_peer;
pub(crate) use self::{
    directory::Directory,
    forward::Forward,
    remote::{Connector, Remote},
    standalone::find_peers,
    wire::{decode_offers, encode_offers},
};
use crate::{
    common::{
        call::{Lineage, Reply},
        error::CallError,
    },
    observe::MoveCounts,
};

const LOCATE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Mesh {
    connector: Arc<dyn Connector>,
    node_name: Arc<str>,
    /// What other agents know this one as.
    known_as: Arc<str>,
    instance: u64,
    ledger: Arc<Ledger>,
}

impl Mesh {
    /// A standalone node gives its address, since its peers know nothing else of it.
    pub(crate) fn new(
        connector: impl Connector,
        node_name: String,
        address: Option<SocketAddr>,
    ) -> Self {
        Self {
            connector: Arc::new(connector),
            known_as: address
                .map_or_else(|| node_name.clone(), |it| it.to_string())
                .into(),
            node_name: node_name.into(),
            instance: rand::random(),
            ledger: Arc::default(),
        }
    }

    pub(crate) fn node_name(&self) -> &str {
        &self.node_name
    }

    /// Whether this very agent sent them, to an address that it did not know for its own.
    pub(crate) fn has_sent(&self, offers: &Offers) -> bool {
        offers.instance == self.instance
    }

    /// `None` if the peer did not answer in time.
    pub(crate) async fn exchange(&self, peer: &Remote, mut offers: Offers) -> Option<Answer> {
        (offers.sender, offers.instance) = (self.known_as.to_string(), self.instance);
        let asking = async { peer.client(&self.connector).await?.exchange(offers).await };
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
            let asking = async { peer.client(&self.connector).await?.locate(function).await };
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

    /// An error says that the call has not started only where that is certain. `on_lost` hears of
    /// a peer that is lost, which may be after the reply has begun.
    pub(crate) async fn forward(
        &self,
        forward: Forward<'_>,
        on_lost: impl Fn(&Remote) + Clone + Send + 'static,
    ) -> Result<Reply, CallError> {
        forward.run(&self.connector, &self.ledger, on_lost).await
    }

    pub(crate) fn has_forwarded_calls(&self) -> bool {
        self.ledger.has_calls()
    }

    /// The running call here whose core a child that comes from a peer may have.
    pub(crate) fn waiting_parent(&self, child: &Lineage, function: &str) -> Option<CallKey> {
        self.ledger.waiting_parent(child, function)
    }

    pub(crate) fn note_taken(&self) {
        self.ledger.count(Event::Taken);
    }

    pub(crate) fn counts(&self) -> MoveCounts {
        self.ledger.counts()
    }
}
