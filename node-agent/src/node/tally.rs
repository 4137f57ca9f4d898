//! Waits for a draining node's work to end.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Node;
use crate::common::phase::Phase;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Node {
    /// Returns once the port is closed, and for this long there has been no work.
    pub(crate) async fn idle_once_closed(&self, time: Duration) {
        Phase::reached(&mut self.phase(), Phase::Closing).await;
        let mut since = Instant::now();
        while since.elapsed() < time {
            sleep(POLL_INTERVAL).await;
            if self.has_calls() || self.has_background() {
                since = Instant::now();
            }
        }
    }

    /// Waits for what goes on with no caller: abandoned calls, and work after replies.
    pub(crate) async fn finish_work(&self) {
        while self.has_calls() {
            sleep(POLL_INTERVAL).await;
        }
        if self.has_background() {
            tracing::info!("finishing work after replies; a second signal stops at once");
        }
        while self.has_calls() || self.has_background() {
            sleep(POLL_INTERVAL).await;
        }
    }

    fn has_background(&self) -> bool {
        !self.0.state.lock().background.is_empty()
    }

    fn has_calls(&self) -> bool {
        let state = self.0.state.lock();
        let is_waiting = !state.waiters.is_empty() || !state.routing.held.is_empty();
        let is_abroad = self.mesh().has_forwarded_calls();
        is_waiting || is_abroad || state.tally.began != state.tally.ended
    }
}
