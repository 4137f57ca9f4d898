//! A call from the moment that it has a sandbox until its reply has left the function.

mod ending;
mod reply;

use std::{pin::pin, time::Duration};

use anyhow::Result;
use corelane_scheduler::Usage;
use tokio::time::timeout;

use self::reply::gather;
use super::{Node, dispatch::Turn};
use crate::{
    common::{
        buffers::Outbox,
        call::{Call, Reply, Timings},
        error::CallError,
        phase::Phase,
    },
    observe::{Recorder, Run},
    sandboxes::parents::ParentGuard,
    sandboxes::protocol::Fault,
};

pub(super) enum Outcome {
    Ended(Result<Reply, CallError>),
    /// The sandbox had died before it saw the request.
    Unsent(Box<Call>),
}

/// Holds a place in a sandbox. On drop it frees it, and condemns a sandbox that is not fit for more.
pub(super) struct Lease {
    node: Node,
    turn: Turn,
    recorder: Recorder,
    _membership: ParentGuard,
    reusable: bool,
    /// The request never reached the function, so its time says nothing.
    is_unrun: bool,
    usage: Option<Usage>,
    /// A shared sandbox's CPU counter when the call began.
    counter: Option<Duration>,
}

impl Lease {
    pub(super) fn new(node: Node, turn: Turn, call: &Call, recorder: Recorder) -> Self {
        let instance = &turn.instance;
        let works_between_calls = instance.is_shared() || instance.is_throttled_when_idle();
        let counter = works_between_calls
            .then(|| instance.sandbox.cpu_time().ok())
            .flatten();
        if let Some(counter) = counter.filter(|_| !turn.joins) {
            instance.cpu_meter.lock().restart(counter);
        }
        Self {
            counter: counter.filter(|_| instance.is_shared()),
            _membership: (instance.parents).add(call, turn.call, turn.window.is_some()),
            node,
            turn,
            recorder,
            reusable: false,
            is_unrun: false,
            usage: None,
        }
    }

    pub(super) async fn run(mut self, call: Box<Call>) -> Outcome {
        if let Some(remainder) = self.turn.instance.endpoint.unfinished()
            && !self.await_earlier(remainder).await
        {
            self.is_unrun = true;
            return Outcome::Unsent(call);
        }
        let (delivery, deadline) = (call.delivery, call.deadline);
        let patience = call.lineage.patience();
        let beginning = self.within_timeout(async {
            let (head, mut body) = self.turn.instance.send(call, self.turn.timeout).await?;
            if self.turn.instance.endpoint.is_broken_after(&head) {
                self.turn.instance.spoil();
            }
            let charge = self.node.buffers().reply(&self.turn.instance.key);
            let gathered = gather(&mut body, delivery, charge).await;
            Ok((head, gathered, body))
        });
        let (head, payload, is_whole, body) = match beginning.await {
            Ok((head, Ok((payload, is_whole)), body)) => (head, payload, is_whole, body),
            Ok((_, Err(Fault::Reported(error)), body)) => {
                let (head, payload) = error.into_reply();
                (head, payload, true, body)
            }
            Ok((_, Err(fault), body)) => {
                return Outcome::Ended(Err(Box::pin(self.break_off(body, fault)).await));
            }
            Err(Fault::Unsent(call)) => {
                self.is_unrun = true;
                return Outcome::Unsent(call);
            }
            Err(fault) => return Outcome::Ended(Err(Box::pin(self.fail(fault)).await)),
        };
        let core = self.turn.core;
        let (timings, rest) = match is_whole {
            true => (self.end(body).await, None),
            false => {
                let charge = self.node.buffers().reply(&self.turn.instance.key);
                let (mut outbox, rest) = Outbox::new(charge);
                outbox.patience = patience;
                let so_far = self.timings();
                tokio::spawn(self.relay(body, outbox, deadline));
                (so_far, Some(rest))
            }
        };
        Outcome::Ended(Ok(Reply {
            head,
            node: None,
            core,
            timings,
            payload,
            rest,
        }))
    }

    /// Time spent paused does not count.
    async fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut work = pin!(work);
        let limit = self.turn.timeout;
        loop {
            let left = limit.saturating_sub(self.timings().run);
            match timeout(left, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if left.is_zero() => return Err(Fault::Aborted(CallError::Timeout(limit))),
                Err(_) => {}
            }
        }
    }

    fn timings(&self) -> Timings {
        let now = self.node.0.origin.elapsed();
        let paused = self.turn.instance.meter.lock().paused(now);
        self.turn.clock.timings(now, paused)
    }

    fn succeed(mut self) -> Timings {
        let instance = &self.turn.instance;
        self.reusable = !instance.sandbox.has_exited() && !instance.is_spoiled();
        self.record()
    }

    async fn fail(mut self, fault: Fault) -> CallError {
        let instance = self.turn.instance.clone();
        let error = match fault {
            Fault::Unfit(error) => {
                (self.reusable, self.is_unrun) = (true, true);
                return error;
            }
            Fault::Aborted(error @ CallError::Timeout(_)) => {
                instance.condemn().await;
                self.release();
                error
            }
            // It has answered, so it is not stuck.
            Fault::Aborted(error) => {
                self.succeed();
                error
            }
            Fault::Reported(error) => {
                self.succeed();
                error.into()
            }
            Fault::Broken(symptom) if *self.node.phase().borrow() != Phase::Stopped => {
                let lived_on = instance.lives_on().await;
                if lived_on && instance.is_shared() {
                    self.succeed();
                    CallError::BadReply(symptom)
                } else {
                    instance.sandbox.kill().await;
                    self.release();
                    instance.diagnose(symptom, lived_on).await
                }
            }
            Fault::Broken(_) | Fault::Unsent(_) => {
                self.release();
                CallError::Interrupted
            }
        };
        instance.note_failure(&error);
        tracing::warn!("{}: {error}", instance.key);
        error
    }

    fn release(mut self) {
        self.record();
    }

    fn record(&mut self) -> Timings {
        let timings = self.timings();
        let instance = &self.turn.instance;
        self.usage =
            (instance.cpu_meter.lock()).end_call(&instance.sandbox, timings.run, self.counter);
        instance.note_run(timings.run, self.usage);
        let sharers = u32::try_from(instance.parents.count()).unwrap_or(u32::MAX);
        let began = self.turn.clock.began;
        let end = began + timings.run + timings.paused;
        let was_paused = !timings.paused.is_zero();
        let run = Run {
            cpu: self.usage.map(|it| it.cpu / sharers.max(1)),
            core: self.turn.core,
            shared_cores: self.turn.shared_cores,
            memory: instance.revision.memory,
            pauses: (was_paused.then(|| instance.meter.lock().pauses(began, end))).flatten(),
        };
        self.recorder.note(|timeline| {
            (timeline.timings, timeline.run) = (timings, Some(run));
            timeline.sandbox = Some(instance.history.clone());
            timeline.end = self.node.0.origin + end;
        });
        timings
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (call, usage, reusable) = (self.turn.call, self.usage, self.reusable);
        let (instance, is_unrun) = (self.turn.instance.clone(), self.is_unrun);
        let (sandbox, window) = (self.turn.sandbox, self.turn.window);
        let finish = move |node: &Node| {
            node.update(|state| {
                state.end_turn(call);
                let reusable = reusable && !instance.is_outdated(&state.policy);
                if let Some(window) = window {
                    state.open_window(node, sandbox, window);
                }
                if is_unrun {
                    state.scheduler.handle_unrun(state.now, call, reusable);
                } else {
                    (state.scheduler).handle_finish(state.now, call, reusable, usage);
                }
            });
        };
        if reusable {
            return finish(&self.node);
        }
        let (node, instance) = (self.node.clone(), self.turn.instance.clone());
        if instance.is_shared() {
            // At once, or a call that found it dead could join it again.
            instance.spoil();
            return finish(&node);
        }
        tokio::spawn(async move {
            instance.condemn().await;
            finish(&node);
        });
    }
}
