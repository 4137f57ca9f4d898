//! The last calls that ended, for `corelane record` and `corelane explain`.

mod deletions;
mod record;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use self::deletions::Deletions;
pub(crate) use self::record::Record;
use super::timeline::Timeline;
use crate::common::call::CallId;

const KEPT_RUNS: usize = 50_000;
/// Kept apart, so that a flood of refusals pushes out no call that ran.
const KEPT_OTHERS: usize = 10_000;
const KEPT_ROUTE_BYTES: usize = 128;
const INTERNED_ROUTES: usize = 1024;
/// How many records a reader sees before it lets calls have the lock.
const STRIDE: usize = 512;

#[derive(Default)]
pub(super) struct RecentCalls {
    rings: Mutex<Rings>,
    /// Readers take a copy, and calls never touch it.
    deletions: Mutex<Arc<Deletions>>,
}

#[derive(Default)]
struct Rings {
    /// By `Category`.
    by_category: [Ring; 2],
    routes: Routes,
    /// Calls whose replies still stream from a peer.
    relayed: HashMap<CallId, Record>,
}

#[derive(Clone, Copy)]
pub(super) enum Category {
    /// Calls that ran on this node.
    Runs,
    Others,
}

/// In the order that they ended.
#[derive(Default)]
struct Ring {
    records: VecDeque<Record>,
    forgotten: usize,
    /// When the last of those ended.
    horizon: Duration,
}

/// Most calls repeat a route, so one copy of it serves them all.
#[derive(Default)]
struct Routes(foldhash::HashSet<Arc<str>>);

impl Routes {
    fn intern(&mut self, path: &str) -> Arc<str> {
        let route = &path[..path.floor_char_boundary(KEPT_ROUTE_BYTES)];
        if let Some(known) = self.0.get(route) {
            return known.clone();
        }
        if self.0.len() == INTERNED_ROUTES {
            self.0.clear();
        }
        let route: Arc<str> = route.into();
        self.0.insert(route.clone());
        route
    }
}

impl RecentCalls {
    pub(super) fn push(&self, timeline: &Timeline, origin: Instant) {
        let mut record = Record::new(timeline, origin);
        let (category, most) = match timeline.run {
            Some(_) => (Category::Runs, KEPT_RUNS),
            None => (Category::Others, KEPT_OTHERS),
        };
        let mut rings = self.rings.lock();
        if let Some(path) = &timeline.path {
            record.route = rings.routes.intern(path.path());
        }
        if timeline.forwarded.is_some() {
            rings.relayed.remove(&timeline.id);
        }
        let ring = &mut rings.by_category[category as usize];
        if ring.records.len() == most
            && let Some(oldest) = ring.records.pop_front()
        {
            (ring.forgotten, ring.horizon) = (ring.forgotten + 1, oldest.end());
        }
        ring.records.push_back(record);
    }

    /// It is kept until the call is pushed.
    pub(super) fn note_relayed(&self, timeline: &Timeline, origin: Instant) {
        let record = Record::new(timeline, origin);
        self.rings.lock().relayed.insert(timeline.id, record);
    }

    pub(super) fn relayed(&self, id: CallId) -> Option<Record> {
        self.rings.lock().relayed.get(&id).cloned()
    }

    /// Whoever gets the name next must not get the records.
    pub(super) fn note_deleted(&self, function: &str, now: Duration) {
        Arc::make_mut(&mut self.deletions.lock()).add(function, now);
    }

    /// Nothing may be told of a record that these hide, but that there was a call.
    pub(super) fn deletions(&self) -> Arc<Deletions> {
        self.deletions.lock().clone()
    }

    /// Every call that ended after this is kept. It is on the scheduler's clock.
    pub(super) fn horizon(&self, category: Category) -> Duration {
        self.rings.lock().by_category[category as usize].horizon
    }

    /// Shows the records that are there now, oldest first, but for any that are forgotten meanwhile.
    pub(super) async fn read(&self, category: Category, mut see: impl FnMut(&Record)) {
        let serials = {
            let ring = &self.rings.lock().by_category[category as usize];
            ring.forgotten..ring.forgotten + ring.records.len()
        };
        for first in serials.clone().step_by(STRIDE) {
            {
                let ring = &self.rings.lock().by_category[category as usize];
                let [from, to] = [first, serials.end.min(first + STRIDE)]
                    .map(|serial| serial.saturating_sub(ring.forgotten));
                ring.records.range(from..to).for_each(&mut see);
            }
            tokio::task::yield_now().await;
        }
    }
}
