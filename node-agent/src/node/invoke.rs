//! One call's way through the node. Dropping its future withdraws a call that waits, and leaves one
//! that has started to finish.

use std::{pin::Pin, time::Duration};

use anyhow::Result;
use corelane_model::route_hash;
use corelane_scheduler::{CallId, Request};
use http_body::Body;
use tokio::time::Instant;

use super::{
    Node,
    dispatch::{Turn, Verdict},
    lease::{Lease, Outcome},
    place::{Entry, Place},
};
use crate::{
    common::{
        call::{Call, FunctionRequest, Reply, until},
        error::{CallError, StartError},
        inline::Inline,
    },
    mesh::Forward,
    observe::{Move, Recorder, Timeline},
};

/// How many sandboxes a call may find dead, or peers unable to start it, before we give up.
const MAX_ATTEMPTS: usize = 3;

impl Node {
    pub(crate) fn invoke(
        &self,
        call: Box<Call>,
    ) -> impl Future<Output = Result<(Reply, Recorder), CallError>> {
        self.follow(call, None)
    }

    /// Ends a call that was refused before it could be invoked.
    pub(crate) fn turn_away(
        &self,
        id: crate::common::call::CallId,
        function: &str,
        error: &CallError,
    ) {
        let mut timeline = Timeline::new(id, Instant::now());
        self.0
            .state
            .lock()
            .name(self.observer(), &mut timeline, function);
        Recorder::begin(self.observer(), timeline).fail(error);
    }

    pub(crate) async fn invoke_for_peer(
        &self,
        mut call: Box<Call>,
        waited: Duration,
    ) -> Result<(Reply, Recorder), CallError> {
        if call.lineage.depth > 0 {
            call.lineage.parent = self.mesh().waiting_parent(&call.lineage, &call.function);
        }
        self.follow(call, Some(waited)).await
    }

    /// `from_peer` is how long it has waited on the peer that handed it over.
    async fn follow(
        &self,
        mut call: Box<Call>,
        from_peer: Option<Duration>,
    ) -> Result<(Reply, Recorder), CallError> {
        let recorder = Recorder::for_call(self.observer(), &mut call, from_peer);
        match self.see_through(call, &recorder).await {
            Ok(reply) => {
                recorder.note(|timeline| timeline.status = Some(reply.head.status));
                Ok((reply, recorder))
            }
            Err(error) => {
                let error = recorder.with_cause(error, |function| self.waiting(function));
                recorder.fail(&error);
                Err(error)
            }
        }
    }

    async fn see_through(
        &self,
        mut call: Box<Call>,
        recorder: &Recorder,
    ) -> Result<Reply, CallError> {
        let (deadline, request) = (call.deadline, describe(&call.request));
        let late = |started| CallError::DeadlineExceeded { started };
        let (arrival, from_peer) = recorder.note(|timeline| (timeline.arrival, timeline.from_peer));
        let mut entry = from_peer.map_or(Entry::Fresh, |_| Entry::FromPeer);
        let mut age = from_peer.unwrap_or_default();
        let (mut dead_sandboxes, mut refusals) = (0, 0);
        while dead_sandboxes < MAX_ATTEMPTS {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                recorder.note(|timeline| {
                    self.0
                        .state
                        .lock()
                        .name(self.observer(), timeline, &call.function)
                });
                return Err(late(false));
            }
            let (key, parent) = (&call.function, call.lineage.parent);
            let place = recorder
                .note(|timeline| Place::take(self, timeline, key, parent, request, entry, age))?;
            if let Some(deadline) = deadline {
                place.set_deadline(deadline);
            }
            let peer = match until(deadline, place.wait()).await.ok_or(late(false))?? {
                Verdict::Run(turn) => {
                    recorder.begin_run(turn.clock.cold_start, call.request.headers_mut());
                    let has_waited = !turn.clock.queue.is_zero();
                    let running = Running::new(self, turn, call, recorder);
                    match until(deadline, running.wait()).await.ok_or(late(true))? {
                        // The next call gets its request out first, or the core would idle while we reply.
                        Outcome::Ended(result) if has_waited => {
                            return after_others(Box::new(result)).await;
                        }
                        Outcome::Ended(result) => return result,
                        Outcome::Unsent(unsent) => call = unsent,
                    }
                    (entry, dead_sandboxes) = (Entry::Unsent, dead_sandboxes + 1);
                    None
                }
                Verdict::Move(peer) => Some(peer),
                Verdict::Keep => {
                    entry = Entry::Kept;
                    let _kept = self.buffers().keep(key, request.payload_bytes);
                    let search = Box::pin(self.last_resort(&call.function));
                    until(deadline, search).await.ok_or(late(false))?
                }
            };
            if let Some(peer) = peer {
                let after = arrival.elapsed();
                let moved = Move {
                    peer: peer.address().to_owned(),
                    after,
                };
                recorder.note(|timeline| timeline.moved = Some(moved));
                // Boxed, so that a call that stays does not carry its size.
                let forward = Forward {
                    peer: &peer,
                    call: &call,
                    waited: after,
                    recorder,
                    buffers: self.buffers(),
                    phase: self.phase(),
                };
                let node = self.clone();
                let moving = Box::pin(self.mesh().forward(forward, move |peer| node.avoid(peer)));
                let refusal = match moving.await {
                    Err(error) if error.may_go_back() => error,
                    outcome => return outcome,
                };
                if refusal.is_about_the_node() {
                    self.avoid(&peer);
                }
                (entry, refusals) = (Entry::Returned, refusals + 1);
                let may_try_another = refusals < MAX_ATTEMPTS && refusal.is_about_the_node();
                if !may_try_another && !self.can_run(&call.function) {
                    return Err(refusal);
                }
                recorder.note(|timeline| timeline.moved = None);
            }
            age = arrival.elapsed();
        }
        let cause = "it keeps ending before a call reaches it".to_owned();
        Err(StartError::Failed(cause).into())
    }
}

async fn after_others<T>(value: Box<T>) -> T {
    tokio::task::yield_now().await;
    *value
}

fn describe(request: &FunctionRequest) -> Request {
    let payload_bytes = request.body().size_hint().lower();
    // A long path or large headers take up the queue's memory as a payload does.
    let headers = request.headers().iter();
    let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
    let target = request.uri().path_and_query();
    let head = headers.sum::<usize>() + target.map_or(0, |target| target.as_str().len());
    Request {
        payload_bytes,
        queued_bytes: payload_bytes + head as u64,
        route: route_hash(request.method().as_str(), request.uri().path()),
    }
}

/// A call that has started. If it is dropped it runs on, at a lower rank.
struct Running<'a> {
    node: &'a Node,
    call: CallId,
    /// `None` once it has an outcome.
    exchange: Option<Pin<Box<dyn Future<Output = Outcome> + Send>>>,
}

impl<'a> Running<'a> {
    fn new(node: &'a Node, turn: Turn, call: Box<Call>, recorder: &Recorder) -> Self {
        Self {
            node,
            call: turn.call,
            exchange: Some(Box::pin(
                Lease::new(node.clone(), turn, &call, recorder.clone()).run(call),
            )),
        }
    }

    async fn wait(mut self) -> Outcome {
        let Some(exchange) = &mut self.exchange else {
            unreachable!("only the end of this method takes it");
        };
        let outcome = Inline::new(exchange).await;
        self.exchange = None;
        outcome
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(exchange) = self.exchange.take() {
            (self.node).update(|state| state.scheduler.handle_abandoned(state.now, self.call));
            tokio::spawn(exchange);
        }
    }
}
