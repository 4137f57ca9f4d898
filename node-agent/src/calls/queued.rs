//! A call that waits: in the queue, or aside while peers are asked.

use std::time::Duration;

use tokio::{sync::oneshot, time::Instant};

use crate::{
    common::{buffers::Charge, call::until, error::CallError},
    node::{Arrival, Node, Position, Verdict},
    observe::Timeline,
    sandboxes::Runtime,
};

/// The scheduler counts `queue.maxWait` from when it gets a call. For an older one, we do.
const NOTABLE_AGE: Duration = Duration::from_secs(1);

/// Dropping it cancels the call.
pub(super) struct QueuedCall<'a, R: Runtime> {
    node: &'a Node<R>,
    position: Position,
    verdict: oneshot::Receiver<Result<Verdict<R::Sandbox>, CallError>>,
    expiry: Option<Instant>,
    /// For a payload that the queue does not count.
    _kept: Option<Charge>,
}

impl<'a, R: Runtime> QueuedCall<'a, R> {
    pub(super) fn new(
        node: &'a Node<R>,
        timeline: &mut Timeline,
        arrival: &Arrival,
    ) -> Result<Self, CallError> {
        let (sender, verdict) = oneshot::channel();
        let (position, max_wait) = node.enqueue(timeline, arrival, sender)?;
        let expiry = || Instant::now() + max_wait.saturating_sub(arrival.age);
        let keep = || (node.buffers()).keep(arrival.function, arrival.request.payload_bytes);
        Ok(Self {
            node,
            position,
            verdict,
            expiry: (arrival.age > NOTABLE_AGE).then(expiry),
            _kept: matches!(position, Position::Held(_)).then(keep),
        })
    }

    pub(super) fn set_deadline(&self, deadline: Instant) {
        if let Position::Queued(call) = self.position
            && self.verdict.is_empty()
        {
            self.node.set_deadline(call, deadline);
        }
    }

    pub(super) async fn verdict(mut self) -> Result<Verdict<R::Sandbox>, CallError> {
        let verdict = until(self.expiry, &mut self.verdict).await;
        (verdict.ok_or(CallError::QueueTimeout)?).unwrap_or(Err(CallError::Draining))
    }
}

impl<R: Runtime> Drop for QueuedCall<'_, R> {
    fn drop(&mut self) {
        if !self.verdict.is_terminated() {
            self.node.cancel(self.position);
        }
    }
}
