//! Where a call waits: in the queue, or aside while peers are asked.

use std::time::Duration;

use anyhow::Result;
use corelane_scheduler::{CallId, Request, spill::Ticket};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Node,
    dispatch::{Verdict, VerdictSender, Waiter},
    in_flight::Badge,
    state::State,
};
use crate::{
    common::{buffers::Charge, call::until, error::CallError, phase::Phase},
    observe::Timeline,
};

/// The scheduler counts `queue.maxWait` from when it gets a call. For an older one, we do.
const NOTABLE_AGE: Duration = Duration::from_secs(1);

/// How a call comes to the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Fresh,
    /// No peer has taken it so far.
    Kept,
    /// It has had its move.
    FromPeer,
    /// A peer did not start it. It goes out again only if it cannot run here.
    Returned,
    /// Its sandbox was dead.
    Unsent,
    /// It is a command, for this node alone.
    Visit,
}

enum Seat {
    Queued(CallId),
    Held(Ticket),
}

/// Given up on drop.
pub(super) struct Place<'a> {
    node: &'a Node,
    seat: Seat,
    verdict: oneshot::Receiver<Result<Verdict, CallError>>,
    expiry: Option<Instant>,
    /// For a payload that the queue does not count.
    _kept: Option<Charge>,
}

impl<'a> Place<'a> {
    pub(super) fn take(
        node: &'a Node,
        timeline: &mut Timeline,
        key: &str,
        parent: Option<CallId>,
        request: Request,
        entry: Entry,
        age: Duration,
    ) -> Result<Self, CallError> {
        let (sender, verdict) = oneshot::channel();
        let (seat, max_wait) = node.update(|state| {
            state.name(node.observer(), timeline, key);
            let seat = state.seat(timeline, parent, request, entry, age, sender);
            (seat, state.policy.max_wait)
        });
        let seat = seat?;
        let is_held = matches!(seat, Seat::Held(_));
        Ok(Self {
            node,
            seat,
            verdict,
            expiry: (age > NOTABLE_AGE).then(|| Instant::now() + max_wait.saturating_sub(age)),
            _kept: is_held.then(|| node.buffers().keep(key, request.payload_bytes)),
        })
    }

    pub(super) fn set_deadline(&self, deadline: Instant) {
        if let Seat::Queued(call) = self.seat
            && self.verdict.is_empty()
        {
            let deadline = deadline - self.node.0.origin;
            (self.node).update(|state| state.scheduler.set_deadline(call, deadline));
        }
    }

    pub(super) async fn wait(mut self) -> Result<Verdict, CallError> {
        let verdict = until(self.expiry, &mut self.verdict).await;
        (verdict.ok_or(CallError::QueueTimeout)?).unwrap_or(Err(CallError::Draining))
    }
}

impl State {
    fn seat(
        &mut self,
        timeline: &mut Timeline,
        parent: Option<CallId>,
        request: Request,
        entry: Entry,
        age: Duration,
        turn: VerdictSender,
    ) -> Result<Seat, CallError> {
        let key = &*timeline.function;
        match self.current_phase() {
            Phase::Stopped => return Err(CallError::Draining),
            _ if !self.is_configured => return Err(CallError::NotReady),
            _ => {}
        }
        // A child stays with its parent, whose core it can have, unless it cannot run here.
        if matches!(entry, Entry::Fresh | Entry::Returned)
            && let Some(ticket) = self.hold(key, request, entry == Entry::Fresh && parent.is_none())
        {
            self.routing.held.insert(ticket, turn);
            return Ok(Seat::Held(ticket));
        }
        let served = self.functions.get_key_value(key);
        let (key, function) = served.ok_or_else(|| self.unserved(key))?;
        if let Some(refusal) = &self.revisions[function.serving].refusal {
            return Err(refusal.clone().into());
        }
        let (spill, scheduler) = (&mut self.routing.spill, &mut self.scheduler);
        if entry == Entry::FromPeer {
            spill.handle_moved_in(function.serving);
        }
        let call = match parent {
            Some(parent) => {
                scheduler.handle_child_arrival(self.now, parent, function.serving, request)
            }
            None => scheduler.handle_late_arrival(self.now, age, function.serving, request),
        };
        let prospect = scheduler.prospect(call, function.serving, &request);
        timeline.prospect = Some(prospect);
        if matches!(entry, Entry::Fresh | Entry::Kept) && parent.is_none() {
            spill.track(scheduler, call, key, request);
        }
        let waiter = Waiter {
            badge: Badge {
                id: timeline.id,
                arrival: timeline.arrival,
                from_peer: timeline.from_peer,
                prospect,
            },
            function: key.clone(),
            arrival: self.now,
            age,
            turn,
        };
        self.waiters.insert(call, waiter);
        Ok(Seat::Queued(call))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.verdict.is_terminated() {
            return;
        }
        self.node.update(|state| match self.seat {
            Seat::Held(ticket) => {
                state.routing.held.remove(&ticket);
                state.routing.spill.cancel(ticket);
            }
            Seat::Queued(call) => {
                if state.waiters.remove(&call).is_some() {
                    state.scheduler.handle_abandoned(state.now, call);
                } else if let Ok(Ok(Verdict::Run(_))) = self.verdict.try_recv() {
                    // Its turn came just as it left.
                    state.scheduler.handle_unrun(state.now, call, true);
                    state.end_turn(call);
                }
            }
        });
    }
}
