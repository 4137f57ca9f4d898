//! A call's life, from top to bottom:
//!
//! 1. It arrives, in [`invoke`].
//! 2. It is queued, in [`schedule`], until the scheduler's verdict.
//! 3. It may be forwarded to a peer, in [`forward`].
//! 4. It runs, in [`RunningCall::run`].
//! 5. Its reply is read, whole or as a stream, or it fails.
//! 6. It ends in [`RunningCall::end`], which gives its sandbox and core back.
//! 7. It is recorded, in [`record`].
//!
//! Its future may be dropped at any point. That cancels a call that waits, and leaves one that
//! has started to finish on a task of its own.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use corelane_model::route_hash;
use corelane_scheduler::{CallKey, Request};
use futures::{FutureExt, future::BoxFuture};
use http_body::Body as _;
use tokio::time::{Instant, sleep, timeout};

use super::{queued::QueuedCall, reply};
use crate::{
    common::{
        buffers::Outbox,
        call::{Call, CallId, FunctionRequest, Reply, Timings, until},
        error::{CallError, StartError},
        inline::Inline,
        phase::Phase,
    },
    mesh::{Forward, Remote},
    node::{Arrival, Assignment, Entry, Node, Release, Verdict, Work},
    observe::{Forwarded, Recorder, Run, Timeline},
    sandboxes::{
        Body, Instance, Presence, Runtime, Sandbox,
        protocol::{END_GRACE, Fault},
    },
};

/// How many sandboxes a call may find dead, or peers unable to start it, before we give up.
const MAX_ATTEMPTS: usize = 3;

type BodyOf<R> = <<R as Runtime>::Sandbox as Sandbox>::Body;

// 1. It arrives.

/// Hold the recorder for as long as the reply may yet be dropped.
pub(crate) fn invoke<R: Runtime>(
    node: &Node<R>,
    call: Box<Call>,
) -> impl Future<Output = Result<(Reply, Recorder), CallError>> {
    live(node, call, None)
}

/// For a call that has `waited` on the peer that forwarded it.
pub(crate) async fn invoke_for_peer<R: Runtime>(
    node: &Node<R>,
    mut call: Box<Call>,
    waited: Duration,
) -> Result<(Reply, Recorder), CallError> {
    if call.lineage.depth > 0 {
        call.lineage.parent = node.mesh().waiting_parent(&call.lineage, &call.function);
    }
    live(node, call, Some(waited)).await
}

async fn live<R: Runtime>(
    node: &Node<R>,
    mut call: Box<Call>,
    from_peer: Option<Duration>,
) -> Result<(Reply, Recorder), CallError> {
    let recorder = Recorder::for_call(node.observer(), &mut call, from_peer);
    let outcome = schedule(node, call, &recorder).await;
    record(node, recorder, outcome)
}

// 2. It is queued, and again if its sandbox was dead or a peer sends it back.

async fn schedule<R: Runtime>(
    node: &Node<R>,
    mut call: Box<Call>,
    recorder: &Recorder,
) -> Result<Reply, CallError> {
    let (deadline, request) = (call.deadline, describe(&call.request));
    let late = |started| CallError::DeadlineExceeded { started };
    let (arrived, from_peer) = recorder.note(|timeline| (timeline.arrival, timeline.from_peer));
    let mut entry = from_peer.map_or(Entry::Fresh, |_| Entry::FromPeer);
    let mut age = from_peer.unwrap_or_default();
    let (mut dead_sandboxes, mut returns) = (0, 0);
    while dead_sandboxes < MAX_ATTEMPTS {
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            recorder.note(|timeline| node.label(timeline, &call.function));
            return Err(late(false));
        }
        let queued = recorder.note(|timeline| {
            let arrival = Arrival {
                function: &call.function,
                parent: call.lineage.parent,
                request,
                entry,
                age,
            };
            QueuedCall::new(node, timeline, &arrival)
        })?;
        if let Some(deadline) = deadline {
            queued.set_deadline(deadline);
        }
        let peer = match until(deadline, queued.verdict())
            .await
            .ok_or(late(false))??
        {
            Verdict::Run(assignment) => {
                let has_queued = assignment.clock.has_queued();
                let running = Attended::start(node, assignment, call, recorder);
                match until(deadline, running.outcome()).await.ok_or(late(true))? {
                    Outcome::Ended(result) if has_queued => {
                        return after_others(Box::new(result)).await;
                    }
                    Outcome::Ended(result) => return result,
                    Outcome::Unsent(unsent) => call = unsent,
                }
                (entry, dead_sandboxes) = (Entry::Unsent, dead_sandboxes + 1);
                None
            }
            Verdict::Forward(peer) => Some(peer),
            Verdict::Keep => {
                entry = Entry::Kept;
                let _kept = node.buffers().keep(&call.function, request.payload_bytes);
                let search = Box::pin(node.peers().last_resort(&call.function));
                until(deadline, search).await.ok_or(late(false))?
            }
        };
        if let Some(peer) = peer {
            (entry, returns) = (Entry::Returned, returns + 1);
            // Boxed, so that a call that stays does not carry its size.
            let forwarding = Box::pin(forward(node, &call, recorder, &peer, returns));
            if let Some(outcome) = forwarding.await {
                return outcome;
            }
        }
        age = arrived.elapsed();
    }
    let cause = "it keeps ending before a call reaches it".to_owned();
    Err(StartError::Failed(cause).into())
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

/// Lets the next call get its request out first, or the core would idle while we reply.
async fn after_others<T>(value: Box<T>) -> T {
    tokio::task::yield_now().await;
    *value
}

// 3. It may be forwarded.

/// `None` if the peer did not start it, and it is worth queueing again.
async fn forward<R: Runtime>(
    node: &Node<R>,
    call: &Call,
    recorder: &Recorder,
    peer: &Remote,
    attempt: usize,
) -> Option<Result<Reply, CallError>> {
    let waited = recorder.note(|timeline| {
        let (peer, after) = (peer.address().to_owned(), timeline.arrival.elapsed());
        timeline.forwarded = Some(Forwarded { peer, after });
        after
    });
    let forward = Forward {
        peer,
        call,
        waited,
        recorder,
        buffers: node.buffers(),
        phase: node.phase(),
    };
    let owned = node.clone();
    let on_lost = move |peer: &Remote| owned.peers().avoid(peer);
    let refusal = match node.mesh().forward(forward, on_lost).await {
        Err(error) if error.may_go_back() => error,
        outcome => return Some(outcome),
    };
    if refusal.is_about_the_node() {
        node.peers().avoid(peer);
    }
    let may_try_another = attempt < MAX_ATTEMPTS && refusal.is_about_the_node();
    if !may_try_another && !node.inspect().can_run(&call.function) {
        return Some(Err(refusal));
    }
    recorder.note(|timeline| timeline.forwarded = None);
    None
}

// 4. It runs.

enum Outcome {
    Ended(Result<Reply, CallError>),
    /// The sandbox had died before it saw the request.
    Unsent(Box<Call>),
}

/// A running call whose caller waits for it. If this is dropped, the call runs on without one.
struct Attended<'a, R: Runtime> {
    node: &'a Node<R>,
    id: CallKey,
    /// `None` once it has an outcome.
    run: Option<Pin<Box<dyn Future<Output = Outcome> + Send>>>,
}

impl<'a, R: Runtime> Attended<'a, R> {
    fn start(
        node: &'a Node<R>,
        assignment: Assignment<R::Sandbox>,
        mut call: Box<Call>,
        recorder: &Recorder,
    ) -> Self {
        recorder.begin_run(assignment.clock.cold_start(), call.request.headers_mut());
        let (id, has_window) = (assignment.call, assignment.window.is_some());
        let running = RunningCall {
            presence: (assignment.instance).enter(&call, id, assignment.joins, has_window),
            node: node.clone(),
            assignment,
            recorder: recorder.clone(),
            has_ended: false,
        };
        let run = Some(running.run(call).boxed());
        Self { node, id, run }
    }

    async fn outcome(mut self) -> Outcome {
        let Some(run) = &mut self.run else {
            unreachable!("only the end of this method takes it");
        };
        let outcome = Inline::new(run).await;
        self.run = None;
        outcome
    }
}

impl<R: Runtime> Drop for Attended<'_, R> {
    fn drop(&mut self) {
        if let Some(run) = self.run.take() {
            self.node.abandon(self.id);
            tokio::spawn(run);
        }
    }
}

/// A call that has a sandbox and a core. Every way out of it goes through [`Self::end`].
struct RunningCall<R: Runtime> {
    node: Node<R>,
    assignment: Assignment<R::Sandbox>,
    recorder: Recorder,
    presence: Presence,
    has_ended: bool,
}

/// What a call leaves its sandbox as.
#[derive(Clone, Copy)]
enum End {
    /// It answered, so it is not stuck, and is kept unless it has died or been spoiled.
    Answered,
    /// It goes, in whatever state it is.
    Broken,
    /// It had died before it saw the request.
    Unsent,
    /// The request did not suit its protocol, so it never saw it, and is as it was.
    Unsuited,
}

impl<R: Runtime> RunningCall<R> {
    async fn run(mut self, call: Box<Call>) -> Outcome {
        if let Some(earlier) = self.instance().sandbox().unfinished()
            && !self.await_earlier(earlier).await
        {
            self.end(End::Unsent);
            return Outcome::Unsent(call);
        }
        let (delivery, deadline, stall_timeout) =
            (call.delivery, call.deadline, call.lineage.stall_timeout());
        let beginning = self.within_timeout(async {
            let (head, mut body) = self.instance().send(call, self.assignment.timeout).await?;
            let charge = || self.node.buffers().reply(self.instance().key());
            let gathered = reply::gather(&mut body, delivery, charge).await;
            Ok((head, gathered, body))
        });
        let (head, payload, is_whole, body) = match beginning.await {
            Ok((head, Ok((payload, is_whole)), body)) => (head, payload, is_whole, body),
            Ok((_, Err(Fault::Reported(error)), body)) => {
                let (head, payload) = error.into_reply();
                (head, payload, true, body)
            }
            Err(Fault::Unsent(call)) => {
                self.end(End::Unsent);
                return Outcome::Unsent(call);
            }
            // Boxed, so that other calls do not carry its size.
            Ok((_, Err(fault), body)) => {
                return Outcome::Ended(Err(Box::pin(self.fail(fault, Some(body))).await));
            }
            Err(fault) => return Outcome::Ended(Err(Box::pin(self.fail(fault, None)).await)),
        };
        let core = self.assignment.core;
        let (timings, rest) = if is_whole {
            (self.close(body).await, None)
        } else {
            let charge = self.node.buffers().reply(self.instance().key());
            let (outbox, rest) = Outbox::new(charge, stall_timeout);
            let so_far = self.timings();
            tokio::spawn(self.stream(body, outbox, deadline));
            (so_far, Some(rest))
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

    /// Waits for an earlier invocation that still runs, on that one's clock. Says whether it ended.
    async fn await_earlier(&mut self, earlier: BoxFuture<'static, ()>) -> bool {
        let has_ended = self.within_timeout(earlier.map(Ok)).await.is_ok();
        let so_far = self.timings();
        self.assignment.clock.restart(so_far);
        has_ended
    }

    /// Time spent paused does not count.
    async fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let (mut work, limit) = (pin!(work), self.assignment.timeout);
        loop {
            let left = limit.saturating_sub(self.timings().run);
            match timeout(left, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if left.is_zero() => return Err(Fault::Aborted(CallError::Timeout(limit))),
                Err(_) => {}
            }
        }
    }

    fn instance(&self) -> &Instance<R::Sandbox> {
        &self.assignment.instance
    }

    fn timings(&self) -> Timings {
        let now = self.node.now();
        let paused = self.instance().pauses().paused(now);
        self.assignment.clock.timings(now, paused)
    }

    // 5. Its reply is read, or it fails.

    /// Passes on the rest of a reply. The core is free once the outbox has it all.
    async fn stream(self, mut body: BodyOf<R>, mut outbox: Outbox, deadline: Option<Instant>) {
        let recorder = self.recorder.clone();
        let delays_calls = || self.node.inspect().idle_cores_delay_calls();
        let pumping = self.within_timeout(reply::pump(&mut body, &mut outbox, delays_calls));
        let late = Fault::Aborted(CallError::DeadlineExceeded { started: true });
        let end = match until(deadline, pumping).await.unwrap_or(Err(late)) {
            Ok(()) => Ok(self.close(body).await),
            Err(fault) => Err(self.fail(fault, Some(body)).await),
        };
        if let Err(error) = &end {
            recorder.fail(error);
        }
        drop(recorder);
        outbox.close(end).await;
    }

    /// Closes the reply, and gives the timings so far.
    async fn close(mut self, body: BodyOf<R>) -> Timings {
        match body.close() {
            None => self.end(End::Answered),
            Some(remainder) => Box::pin(self.outlast_reply(remainder)).await,
        }
    }

    /// Holds the sandbox for an invocation that goes on after its reply. The caller waits only a
    /// moment for that.
    async fn outlast_reply(mut self, mut remainder: BoxFuture<'static, ()>) -> Timings {
        let grace = async {
            sleep(END_GRACE).await;
            // It may only have been short of a CPU.
            self.instance().sandbox().wait_until_idle().await;
        };
        let is_over = tokio::select! {
            biased;
            () = &mut remainder => true,
            () = grace => false,
        };
        if is_over {
            return self.end(End::Answered);
        }
        let so_far = self.timings();
        tokio::spawn(async move {
            if let Err(Fault::Aborted(error)) = self.within_timeout(remainder.map(Ok)).await {
                tracing::warn!("{}: after its reply, {error}", self.instance().key());
                self.instance().condemn().await;
            }
            self.end(End::Answered);
        });
        so_far
    }

    /// `body` is there if the reply had begun. Unless the function is at fault, its sandbox stays.
    async fn fail(mut self, fault: Fault, body: Option<BodyOf<R>>) -> CallError {
        let error = match (fault, body) {
            (Fault::Unfit(error), _) => {
                self.end(End::Unsuited);
                return error;
            }
            (Fault::Aborted(error @ CallError::Timeout(_)), body) => {
                // Its closing is all that tells a concurrent sandbox to stop writing.
                drop(body);
                self.instance().condemn().await;
                self.end(End::Broken);
                error
            }
            (Fault::Broken(symptom), body) => {
                drop(body);
                return self.break_off(symptom).await;
            }
            (Fault::Unsent(_), _) => {
                self.end(End::Broken);
                CallError::Interrupted
            }
            (Fault::Aborted(error), Some(body)) => return self.drop_reply(body, error),
            (Fault::Reported(error), Some(body)) => {
                self.close(body).await;
                return error.into();
            }
            (Fault::Aborted(error), None) => {
                self.end(End::Answered);
                error
            }
            (Fault::Reported(error), None) => {
                self.end(End::Answered);
                error.into()
            }
        };
        note_failure(self.instance(), error)
    }

    /// For a function that has broken off its reply, or never begun it.
    async fn break_off(mut self, symptom: String) -> CallError {
        let instance = self.assignment.instance.clone();
        let is_stopping = *self.node.phase().borrow() == Phase::Stopped;
        if is_stopping {
            self.end(End::Broken);
            return note_failure(&instance, CallError::Interrupted);
        }
        let lived_on = instance.lives_on().await;
        if lived_on && instance.is_concurrent() {
            self.end(End::Answered);
            return note_failure(&instance, CallError::BadReply(symptom));
        }
        instance.sandbox().kill().await;
        self.end(End::Broken);
        // Its children end with it, and need not wait for the diagnosis.
        drop(self);
        note_failure(&instance, instance.diagnose(symptom, lived_on).await)
    }

    /// For a sound reply that cannot be delivered.
    fn drop_reply(self, mut body: BodyOf<R>, error: CallError) -> CallError {
        use CallError::{CallerGone, CallerTooSlow, DeadlineExceeded};
        self.recorder.fail(&error);
        if !matches!(error, CallerGone | DeadlineExceeded { .. }) {
            tracing::warn!("{}: {error}", self.instance().key());
        }
        // A function that has been blocked for long has much more to write.
        let may_end_soon = !matches!(error, CallerTooSlow);
        tokio::spawn(async move {
            if may_end_soon && let Err(Fault::Broken(symptom)) = reply::discard(&mut body).await {
                self.break_off(symptom).await;
            } else {
                self.close(body).await;
            }
        });
        error
    }

    // 6. It ends.

    /// Notes what the call used, and gives its sandbox and core back to the scheduler.
    fn end(&mut self, end: End) -> Timings {
        self.has_ended = true;
        let (timings, instance) = (self.timings(), &self.assignment.instance);
        let (work, is_reusable) = match end {
            End::Answered => (self.account(timings), instance.is_fit()),
            End::Broken => (self.account(timings), false),
            End::Unsent => (Work::Unrun, false),
            End::Unsuited => (Work::Unrun, true),
        };
        let release = Release {
            call: self.assignment.call,
            sandbox: self.assignment.sandbox,
            window: self.assignment.window,
            is_reusable,
            work,
        };
        if is_reusable {
            self.node.release(release);
        } else if instance.is_concurrent() {
            // At once, or a call that found it dead could join it again.
            instance.spoil();
            self.node.release(release);
        } else {
            // It may be spinning, so it dies before its core goes to the next call.
            let (node, instance) = (self.node.clone(), instance.clone());
            tokio::spawn(async move {
                instance.condemn().await;
                node.release(release);
            });
        }
        timings
    }

    /// Measures a call that ran, for its timeline and for the scheduler.
    fn account(&self, timings: Timings) -> Work {
        let (instance, began) = (self.instance(), self.assignment.clock.began());
        let usage = instance.measure_call(&self.presence, timings.run);
        let calls = u32::try_from(instance.running_calls()).unwrap_or(u32::MAX);
        let (end, was_paused) = (
            began + timings.run + timings.paused,
            !timings.paused.is_zero(),
        );
        let run = Run {
            cpu: usage.map(|it| it.cpu / calls.max(1)),
            core: self.assignment.core,
            shared_cores: self.assignment.shared_cores,
            memory: instance.revision().memory,
            pauses: (was_paused.then(|| instance.pauses().span(began, end))).flatten(),
        };
        self.recorder.note(|timeline| {
            (timeline.timings, timeline.run) = (timings, Some(run));
            timeline.sandbox = Some(instance.history().clone());
            timeline.end = self.node.instant(end);
        });
        Work::Ran(usage)
    }
}

/// Only a task that is torn down drops a call that has not ended.
impl<R: Runtime> Drop for RunningCall<R> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end(End::Broken);
        }
    }
}

fn note_failure<S: Sandbox>(instance: &Instance<S>, error: CallError) -> CallError {
    instance.note_failure(&error);
    tracing::warn!("{}: {error}", instance.key());
    error
}

// 7. It is recorded.

/// Notes what the caller is told. The timeline goes to the metrics, the trace and the recent calls
/// once the caller, and a call that runs on or streams, have both let go of the recorder.
fn record<R: Runtime>(
    node: &Node<R>,
    recorder: Recorder,
    outcome: Result<Reply, CallError>,
) -> Result<(Reply, Recorder), CallError> {
    match outcome {
        Ok(reply) => {
            recorder.note(|timeline| timeline.status = Some(reply.head.status));
            Ok((reply, recorder))
        }
        Err(error) => {
            let error = recorder.with_cause(error, |function| node.inspect().waiting(function));
            recorder.fail(&error);
            Err(error)
        }
    }
}

/// Records a call that was refused before it could be invoked.
pub(crate) fn turn_away<R: Runtime>(node: &Node<R>, id: CallId, function: &str, error: &CallError) {
    let mut timeline = Timeline::new(id, Instant::now());
    node.label(&mut timeline, function);
    Recorder::begin(node.observer(), timeline).fail(error);
}
