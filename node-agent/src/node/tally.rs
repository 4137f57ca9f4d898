//! Counts the calls that pass through, for load reports and for draining.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use corelane_scheduler::CallId;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Node, Phase};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Calls that got a sandbox.
    pub(crate) began: u64,
    /// Those of them that have given it back.
    pub(super) ended: u64,
    /// Calls that the queue had no room or time for.
    pub(crate) refused: u64,
}

/// The calls that are with peers.
#[derive(Default)]
pub(super) struct Abroad {
    count: AtomicUsize,
    /// The running calls that wait for some of them, once for each.
    parents: Mutex<Vec<CallId>>,
}

pub(crate) struct AbroadGuard(Node, Option<CallId>);

impl Drop for AbroadGuard {
    fn drop(&mut self) {
        let abroad = &self.0.0.abroad;
        abroad.count.fetch_sub(1, Ordering::Relaxed);
        if let Some(parent) = self.1 {
            let mut parents = abroad.parents.lock();
            if let Some(place) = parents.iter().rposition(|it| *it == parent) {
                parents.remove(place);
            }
        }
    }
}

impl Node {
    pub(crate) fn note_abroad(&self, parent: Option<CallId>) -> AbroadGuard {
        self.0.abroad.count.fetch_add(1, Ordering::Relaxed);
        self.0.abroad.parents.lock().extend(parent);
        AbroadGuard(self.clone(), parent)
    }

    /// For a child that comes from a peer. Whichever call here waits for a peer may be waiting
    /// for it, directly or not, and must not keep it from a core.
    pub(super) fn foster_parent(&self) -> Option<CallId> {
        self.0.abroad.parents.lock().last().copied()
    }

    pub(crate) fn tally(&self) -> Tally {
        self.0.state.lock().tally
    }

    /// Returns once the port is closed, and for this long no call has waited, run or been away.
    pub(crate) async fn idle_once_closed(&self, time: Duration) {
        Phase::reached(&mut self.phase(), Phase::Closing).await;
        let mut since = Instant::now();
        while since.elapsed() < time {
            sleep(POLL_INTERVAL).await;
            if self.has_calls() {
                since = Instant::now();
            }
        }
    }

    fn has_calls(&self) -> bool {
        let state = self.0.state.lock();
        let is_waiting = !state.waiters.is_empty() || !state.routing.held.is_empty();
        let is_abroad = self.0.abroad.count.load(Ordering::Relaxed) > 0;
        is_waiting || is_abroad || state.tally.began != state.tally.ended
    }
}
