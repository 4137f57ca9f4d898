//! Prefers the calls whose callers will still be there for the answer.
//!
//! A call that has started must finish. In overload the oldest of a line has just too little time
//! left, so a node that went by arrival would work only for callers that have gone.

use std::time::Duration;

use crate::adaptive::job::{Role, UNWANTED};
use crate::estimates::profile::Estimate;
use crate::scheduler::Scheduler;
use crate::{CallId, Nanos, nanos};

impl Scheduler {
    /// Tells when the caller of a waiting call will leave. The driver still cancels the call.
    pub fn set_deadline(&mut self, call: CallId, deadline: Duration) {
        if self.is_waiting(call) {
            self.queue.set_deadline(call, nanos(deadline));
        }
    }

    /// A caller has left. A waiting call is cancelled, and a running one goes on to its end.
    pub fn handle_abandoned(&mut self, now: Duration, call: CallId) {
        self.advance(now);
        self.note_departure(call);
        let Some(sandbox) = self.sandbox_of(call) else {
            return self.handle_cancel(now, call);
        };
        self.queue.abandon(call);
        let is_abandoned = self.all_have_left(sandbox);
        if let Some(job) = self.adaptive.jobs.get_mut(sandbox) {
            job.is_abandoned = is_abandoned;
            if job.role == Role::Paused {
                let place = (job.role, job.core);
                self.assign(sandbox, place);
            }
            self.settle();
        }
    }

    /// Most callers tell no deadline, but those of one revision tend to have the same.
    fn note_departure(&mut self, call: CallId) {
        if let Some(call) = self.queue.get(call).filter(|it| it.deadline.is_none()) {
            self.revisions[call.revision].caller_patience = Some(self.now - call.arrival());
        }
    }

    pub(in crate::scheduler) fn note_answer(&mut self, call: CallId) {
        let call = &self.queue[call];
        let waited = self.now - call.arrival();
        let patience = &mut self.revisions[call.revision].caller_patience;
        patience.take_if(|it| !call.is_abandoned && waited > with_margin(*it));
    }

    /// The first of a line or, while that one's caller is about to leave, the last.
    pub(super) fn likeliest_in_time(&self, first: CallId, estimate: Estimate) -> CallId {
        let call = &self.queue[first];
        let patience = self.revisions[call.revision].caller_patience;
        // One that has stayed for longer than was guessed is not passed any more.
        let patience = patience.filter(|&it| self.now - call.arrival() <= with_margin(it));
        let leaves = (call.deadline).or(patience.map(|it| call.arrival().saturating_add(it)));
        if leaves.is_none_or(|it| self.now.saturating_add(with_margin(estimate.time)) <= it) {
            return first;
        }
        let class = &self.queue.backlog.known(call.revision).classes[call.class];
        (self.queue.backlog.newest_first(class).next()).unwrap_or(first)
    }

    /// What to add to the cost of a call that is known to take longer than its caller will wait.
    pub(super) fn cost_of_lateness(&self, call: CallId, estimate: Estimate) -> Nanos {
        let call = &self.queue[call];
        let is_late = |deadline| {
            self.now.saturating_add(estimate.time) > deadline
                && self.queue.backlog.known(call.revision).is_learned()
        };
        UNWANTED * Nanos::from(call.deadline.is_some_and(is_late))
    }
}

/// Like calls, and like callers, differ a little.
fn with_margin(time: Nanos) -> Nanos {
    time.saturating_add(time / 4)
}
