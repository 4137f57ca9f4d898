//! What callers may hold of the port, and each address's quota of that.

#[cfg(test)]
mod tests;

use std::{
    net::IpAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use http::HeaderMap;
use parking_lot::Mutex;
use weak_table::WeakValueHashMap;

const INBOUND_BYTES: usize = 64 << 20;
const UNREAD_BYTES: usize = 64 << 20;
const UNADMITTED_BYTES: usize = 64 << 20;
/// An address may hold this many times what is still free, so three quarters if it is alone.
const HELD_TO_FREE: usize = 3;
/// About what a stream's task and state take, and each of its headers beside the text.
pub(super) const STREAM_OVERHEAD: usize = 1024;
const HEADER_OVERHEAD: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Resource {
    Connections,
    /// Bytes of requests that have yet to reach the queue. Large payloads are `Buffers`'s.
    Inbound,
    /// Bytes of replies that wait for their callers.
    Unread,
    /// Bytes in the buffers of connections on which nobody has been let in.
    Unadmitted,
}

pub(super) fn head_bytes(headers: &HeaderMap) -> usize {
    let each = headers.iter();
    let each = each.map(|(name, value)| name.as_str().len() + value.len() + HEADER_OVERHEAD);
    STREAM_OVERHEAD + each.sum::<usize>()
}

pub(super) struct Quotas {
    totals: [usize; 4],
    used: [AtomicUsize; 4],
    addresses: Mutex<WeakValueHashMap<IpAddr, Weak<Quota>>>,
}

impl Quotas {
    pub(super) fn new(connections: usize) -> Arc<Self> {
        Arc::new(Self {
            totals: [connections, INBOUND_BYTES, UNREAD_BYTES, UNADMITTED_BYTES],
            used: Default::default(),
            addresses: Mutex::default(),
        })
    }

    pub(super) fn of(self: &Arc<Self>, address: IpAddr) -> Arc<Quota> {
        let new = || {
            Arc::new(Quota {
                quotas: self.clone(),
                held: Default::default(),
            })
        };
        self.addresses.lock().entry(address).or_insert_with(new)
    }
}

/// What one address holds.
pub(super) struct Quota {
    quotas: Arc<Quotas>,
    held: [AtomicUsize; 4],
}

impl Quota {
    pub(super) fn hold(self: &Arc<Self>, resource: Resource, amount: usize) -> Hold {
        let mut hold = Hold {
            quota: self.clone(),
            resource,
            amount: 0,
        };
        hold.add(amount);
        hold
    }

    pub(super) fn is_exceeded(&self, resource: Resource) -> bool {
        self.holds_over(resource, HELD_TO_FREE)
    }

    fn holds_over(&self, resource: Resource, held_to_free: usize) -> bool {
        let (quotas, index) = (&self.quotas, resource as usize);
        let free = quotas.totals[index].saturating_sub(quotas.used[index].load(Relaxed));
        self.held[index].load(Relaxed) > held_to_free * free
    }
}

pub(super) struct Hold {
    quota: Arc<Quota>,
    resource: Resource,
    amount: usize,
}

impl Hold {
    pub(super) fn add(&mut self, amount: usize) {
        self.amount += amount;
        for counter in self.counters() {
            counter.fetch_add(amount, Relaxed);
        }
    }

    /// For a request whose headers and payload have been dropped.
    pub(super) fn keep_only_a_stream(&mut self) {
        *self = self.quota.hold(self.resource, STREAM_OVERHEAD);
    }

    pub(super) fn amount(&self) -> usize {
        self.amount
    }

    pub(super) fn is_excessive(&self) -> bool {
        self.quota.is_exceeded(self.resource)
    }

    /// Whether its address holds more than is free, which is well short of its quota.
    pub(super) fn is_crowded(&self) -> bool {
        self.quota.holds_over(self.resource, 1)
    }

    fn counters(&self) -> [&AtomicUsize; 2] {
        let index = self.resource as usize;
        [&self.quota.held[index], &self.quota.quotas.used[index]]
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for counter in self.counters() {
            counter.fetch_sub(self.amount, Relaxed);
        }
    }
}
