//! A number of bytes, shared among the namespaces that want them.
//!
//! What is held cannot be taken back without failing a call. So a namespace may hold only a
//! multiple of what is still free, which leaves some for the next. Busy ones end up level.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    hash::BuildHasher,
    sync::Arc,
    task::{Poll, Waker},
};

use foldhash::{HashMap, quality::RandomState};
use parking_lot::Mutex;

use crate::common::limits::SMALL_BYTES;

/// So a namespace that is alone gets three quarters.
const HELD_TO_FREE: usize = 3;
/// Reading ahead leaves this part of the limit, one in so many, to payloads that cannot wait.
const SPARED_PART: usize = 5;

/// The hash of a name, which saves each call a copy of it.
type Namespace = u64;

#[derive(Default)]
pub(super) struct Budget {
    names: RandomState,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    limit: usize,
    used: usize,
    held: HashMap<Namespace, usize>,
    /// By order of arrival.
    waiters: BTreeMap<u64, Waiter>,
    arrivals: u64,
}

struct Waiter {
    namespace: Namespace,
    bytes: usize,
    waker: Waker,
}

impl Budget {
    pub(super) fn set_limit(&self, limit: usize) {
        let mut ledger = self.ledger.lock();
        ledger.limit = limit;
        ledger.wake_next();
    }

    pub(super) fn charge(self: &Arc<Self>, namespace: &str) -> Charge {
        Charge {
            namespace: self.names.hash_one(namespace),
            budget: self.clone(),
            bytes: 0,
        }
    }
}

impl Ledger {
    fn held(&self, namespace: Namespace) -> usize {
        self.held.get(&namespace).copied().unwrap_or_default()
    }

    fn free(&self) -> usize {
        self.limit.saturating_sub(self.used)
    }

    fn fits(&self, namespace: Namespace, more: usize) -> bool {
        let free = self.free().saturating_sub(more);
        self.held(namespace) + more <= free.saturating_mul(HELD_TO_FREE)
    }

    /// The waiter whose namespace would then hold the least: that amount, and its arrival.
    fn next(&self) -> Option<(usize, u64)> {
        let waiters = self.waiters.iter();
        let ranks = waiters.map(|(&arrival, it)| (self.held(it.namespace) + it.bytes, arrival));
        ranks.min()
    }

    /// Adds the bytes if they fit, and no waiter comes first.
    fn admit(&mut self, namespace: Namespace, bytes: usize, arrival: u64) -> bool {
        let rank = (self.held(namespace) + bytes, arrival);
        let is_due = self.fits(namespace, bytes) && self.next().is_none_or(|next| rank <= next);
        if is_due {
            self.replace(namespace, 0, bytes);
        }
        is_due
    }

    fn replace(&mut self, namespace: Namespace, old: usize, new: usize) {
        self.used = self.used - old + new;
        match self.held(namespace) - old + new {
            0 => self.held.remove(&namespace),
            held => self.held.insert(namespace, held),
        };
        self.wake_next();
    }

    fn wake_next(&self) {
        let next = self.next().and_then(|(_, it)| self.waiters.get(&it));
        if let Some(waiter) = next.filter(|it| self.fits(it.namespace, it.bytes)) {
            waiter.waker.wake_by_ref();
        }
    }
}

/// One payload's part of a budget. A small one is not counted, and takes no lock.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    namespace: Namespace,
    bytes: usize,
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.resize(self.bytes + bytes);
    }

    /// For bytes that are in memory already, so it cannot fail.
    pub(crate) fn resize(&mut self, bytes: usize) {
        let (old, new) = (counted(self.bytes), counted(bytes));
        self.bytes = bytes;
        if old != new {
            self.budget.ledger.lock().replace(self.namespace, old, new);
        }
    }

    /// Whether its namespace is over its share.
    pub(crate) fn is_excessive(&self) -> bool {
        self.bytes > SMALL_BYTES && !self.budget.ledger.lock().fits(self.namespace, 0)
    }

    /// Whether there is room for bytes that could as well wait with their sender.
    pub(crate) fn may_read_ahead(&self) -> bool {
        self.bytes <= SMALL_BYTES || {
            let ledger = self.budget.ledger.lock();
            ledger.held(self.namespace) + ledger.limit / SPARED_PART <= ledger.free()
        }
    }

    /// Takes room for bytes that have yet to come, if that is fair now. It must be empty.
    pub(crate) fn try_reserve(&mut self, bytes: usize) -> bool {
        let is_reserved = bytes <= SMALL_BYTES
            || (self.budget.ledger.lock()).admit(self.namespace, bytes, u64::MAX);
        if is_reserved {
            self.bytes = bytes;
        }
        is_reserved
    }

    /// The same, once it is fair. It is safe to cancel.
    pub(crate) async fn reserve(&mut self, bytes: usize) {
        if self.try_reserve(bytes) {
            return;
        }
        let (ticket, namespace) = (Ticket::new(&self.budget), self.namespace);
        poll_fn(|context| {
            let mut ledger = ticket.budget.ledger.lock();
            ledger.waiters.remove(&ticket.arrival);
            if ledger.admit(namespace, bytes, ticket.arrival) {
                return Poll::Ready(());
            }
            let waiter = Waiter {
                namespace,
                bytes,
                waker: context.waker().clone(),
            };
            ledger.waiters.insert(ticket.arrival, waiter);
            Poll::Pending
        })
        .await;
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

fn counted(bytes: usize) -> usize {
    if bytes > SMALL_BYTES { bytes } else { 0 }
}

/// A waiter's rank by arrival. On drop it leaves the waiters.
struct Ticket<'a> {
    budget: &'a Budget,
    arrival: u64,
}

impl<'a> Ticket<'a> {
    fn new(budget: &'a Budget) -> Self {
        let mut ledger = budget.ledger.lock();
        ledger.arrivals += 1;
        let arrival = ledger.arrivals;
        Self { budget, arrival }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger.lock();
        ledger.waiters.remove(&self.arrival);
        ledger.wake_next();
    }
}
