//! The messages that have been sent and not yet answered.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::Terms;
use crate::{CallKey, Nanos, nanos};

/// An exchange that is not answered by then has failed.
pub const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(2);
/// With this many unanswered, only calls that have to go are offered.
const MOST_OPEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(u64);

/// Stands for a call that the scheduler has not been told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

#[derive(Debug)]
pub(super) struct Exchanges<P> {
    /// Oldest first.
    open: BTreeMap<ExchangeId, Exchange<P>>,
    last_id: u64,
}

#[derive(Debug)]
pub(super) struct Exchange<P> {
    pub(super) peer: P,
    pub(super) sent: Nanos,
    pub(super) purpose: Purpose,
}

#[derive(Debug)]
pub(super) enum Purpose {
    Held(Ticket, Terms),
    /// For a held call that only another pool serves, so the peer is not one to spill to.
    OtherPool(Ticket, Terms),
    Queued(Vec<(CallKey, Terms)>),
    Invitation,
}

impl<P: Eq> Exchanges<P> {
    pub(super) fn new() -> Self {
        Self {
            open: BTreeMap::new(),
            last_id: 0,
        }
    }

    pub(super) fn open(&mut self, sent: Nanos, peer: P, purpose: Purpose) -> ExchangeId {
        self.last_id += 1;
        let id = ExchangeId(self.last_id);
        let exchange = Exchange {
            peer,
            sent,
            purpose,
        };
        self.open.insert(id, exchange);
        id
    }

    pub(super) fn close(&mut self, id: ExchangeId) -> Option<Exchange<P>> {
        self.open.remove(&id)
    }

    pub(super) fn next_expiry(&self) -> Option<Nanos> {
        let (_, oldest) = self.open.first_key_value()?;
        Some(oldest.sent.saturating_add(nanos(EXCHANGE_TIMEOUT)))
    }

    pub(super) fn pop_expired(&mut self, now: Nanos) -> Option<Exchange<P>> {
        self.next_expiry().filter(|&due| due <= now)?;
        self.open.pop_first().map(|(_, oldest)| oldest)
    }

    pub(super) fn is_full(&self) -> bool {
        self.open.len() >= MOST_OPEN
    }

    /// Oldest first.
    pub(super) fn with(&self, peer: &P) -> impl Iterator<Item = &Exchange<P>> {
        let oldest = self.open.values().take(MOST_OPEN);
        oldest.filter(move |exchange| exchange.peer == *peer)
    }

    /// Whether the peer has yet to answer about queued calls, which must not be booked twice.
    pub(super) fn has_queued_calls(&self, peer: &P) -> bool {
        (self.with(peer)).any(|it| matches!(it.purpose, Purpose::Queued(_)))
    }
}
