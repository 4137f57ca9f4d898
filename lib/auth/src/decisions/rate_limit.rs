//! Paces requests to the API server.
//!
//! A request passes its token's bucket, then its account's, its tenant's and the node's. Each bucket
//! is a queue that sends one request at a time on to the next, so a flood waits behind itself.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use weak_table::WeakValueHashMap;

const TOKEN: Rate = Rate::new(25, 500, 256);
const ACCOUNT: Rate = Rate::new(50, 1000, 1024);
const TENANT: Rate = Rate::new(50, 1000, 2048);
const NODE: Rate = Rate::new(100, 2000, 16_384);

#[derive(Clone, Copy)]
struct Rate {
    interval: Duration,
    burst: u32,
    max_waiting: usize,
}

impl Rate {
    const fn new(each_second: u64, burst: u32, max_waiting: usize) -> Self {
        Self {
            interval: Duration::from_millis(1000 / each_second),
            burst,
            max_waiting,
        }
    }
}

struct Bucket {
    rate: Rate,
    /// When the whole burst will be there again.
    full_at: Mutex<Instant>,
    waiting: AtomicUsize,
}

impl Bucket {
    fn new(rate: Rate) -> Arc<Self> {
        Arc::new(Self {
            rate,
            full_at: Mutex::new(Instant::now()),
            waiting: AtomicUsize::new(0),
        })
    }
}

pub(super) struct Buckets {
    node: Arc<Bucket>,
    named: WeakValueHashMap<String, Weak<Bucket>>,
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            node: Bucket::new(NODE),
            named: WeakValueHashMap::new(),
        }
    }
}

impl Buckets {
    /// For a new token.
    pub(super) fn of(&mut self, tenant: &str, account: &str) -> RateLimit {
        let (account, tenant) = (self.named(account, ACCOUNT), self.named(tenant, TENANT));
        RateLimit(vec![Bucket::new(TOKEN), account, tenant, self.node.clone()])
    }

    fn named(&mut self, name: &str, rate: Rate) -> Arc<Bucket> {
        // A rate limit must never hold one bucket twice, whatever a certificate is named.
        let name = format!("{} {name}", rate.max_waiting);
        self.named.entry(name).or_insert_with(|| Bucket::new(rate))
    }
}

pub(super) struct RateLimit(Vec<Arc<Bucket>>);

impl RateLimit {
    pub(super) fn is_full(&self) -> bool {
        are_full(&self.0)
    }

    /// A renewal skips the token's own bucket, which requests for other names may be filling.
    pub(super) fn enter(&self, is_renewal: bool) -> Option<Ticket> {
        let buckets = &self.0[usize::from(is_renewal)..];
        if are_full(buckets) {
            return None;
        }
        for bucket in buckets {
            bucket.waiting.fetch_add(1, Ordering::Relaxed);
        }
        Some(Ticket(buckets.to_vec()))
    }
}

fn are_full(buckets: &[Arc<Bucket>]) -> bool {
    (buckets.iter()).any(|bucket| bucket.waiting.load(Ordering::Relaxed) >= bucket.rate.max_waiting)
}

pub(super) struct Ticket(Vec<Arc<Bucket>>);

impl Ticket {
    /// Waits for its turn, and then for `last` while it keeps that turn.
    pub(super) async fn pass<T>(self, last: impl Future<Output = T>) -> T {
        let mut turns = Vec::new();
        for bucket in &self.0 {
            let mut full_at = bucket.full_at.lock().await;
            let (
                now,
                Rate {
                    interval, burst, ..
                },
            ) = (Instant::now(), bucket.rate);
            let debt = full_at.saturating_duration_since(now);
            if let Some(excess) = debt.checked_sub(interval * (burst - 1)) {
                sleep_until(now + excess).await;
            }
            *full_at = now + debt + interval;
            turns.push(full_at);
        }
        last.await
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        for bucket in &self.0 {
            bucket.waiting.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
