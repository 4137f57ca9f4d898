//! Paces requests to the API server.
//!
//! A request passes its token's lane, then its account's, its tenant's and the node's. Each lane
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

const TOKEN: Pace = Pace::new(25, 500, 256);
const ACCOUNT: Pace = Pace::new(50, 1000, 1024);
const TENANT: Pace = Pace::new(50, 1000, 2048);
const NODE: Pace = Pace::new(100, 2000, 16_384);

#[derive(Clone, Copy)]
struct Pace {
    interval: Duration,
    burst: u32,
    max_waiting: usize,
}

impl Pace {
    const fn new(each_second: u64, burst: u32, max_waiting: usize) -> Self {
        Self {
            interval: Duration::from_millis(1000 / each_second),
            burst,
            max_waiting,
        }
    }
}

struct Lane {
    pace: Pace,
    /// When the whole burst will be there again.
    rested: Mutex<Instant>,
    waiting: AtomicUsize,
}

impl Lane {
    fn new(pace: Pace) -> Arc<Self> {
        Arc::new(Self {
            pace,
            rested: Mutex::new(Instant::now()),
            waiting: AtomicUsize::new(0),
        })
    }
}

pub(super) struct Lanes {
    node: Arc<Lane>,
    named: WeakValueHashMap<String, Weak<Lane>>,
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            node: Lane::new(NODE),
            named: WeakValueHashMap::new(),
        }
    }
}

impl Lanes {
    /// For a new token.
    pub(super) fn of(&mut self, tenant: &str, account: &str) -> Route {
        let (account, tenant) = (self.named(account, ACCOUNT), self.named(tenant, TENANT));
        Route(vec![Lane::new(TOKEN), account, tenant, self.node.clone()])
    }

    fn named(&mut self, name: &str, pace: Pace) -> Arc<Lane> {
        // A route must never hold one lane twice, whatever a certificate is named.
        let name = format!("{} {name}", pace.max_waiting);
        self.named.entry(name).or_insert_with(|| Lane::new(pace))
    }
}

pub(super) struct Route(Vec<Arc<Lane>>);

impl Route {
    pub(super) fn is_full(&self) -> bool {
        are_full(&self.0)
    }

    /// A renewal skips the token's own lane, which requests for other names may be filling.
    pub(super) fn enter(&self, is_renewal: bool) -> Option<Place> {
        let lanes = &self.0[usize::from(is_renewal)..];
        if are_full(lanes) {
            return None;
        }
        for lane in lanes {
            lane.waiting.fetch_add(1, Ordering::Relaxed);
        }
        Some(Place(lanes.to_vec()))
    }
}

fn are_full(lanes: &[Arc<Lane>]) -> bool {
    (lanes.iter()).any(|lane| lane.waiting.load(Ordering::Relaxed) >= lane.pace.max_waiting)
}

pub(super) struct Place(Vec<Arc<Lane>>);

impl Place {
    /// Waits for its turn, and then for `last` while it keeps that turn.
    pub(super) async fn pass<T>(self, last: impl Future<Output = T>) -> T {
        let mut turns = Vec::new();
        for lane in &self.0 {
            let mut rested = lane.rested.lock().await;
            let (
                now,
                Pace {
                    interval, burst, ..
                },
            ) = (Instant::now(), lane.pace);
            let debt = rested.saturating_duration_since(now);
            if let Some(excess) = debt.checked_sub(interval * (burst - 1)) {
                sleep_until(now + excess).await;
            }
            *rested = now + debt + interval;
            turns.push(rested);
        }
        last.await
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        for lane in &self.0 {
            lane.waiting.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
