//! A call from the moment that it has a sandbox until its reply has left the function.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::{Bytes, BytesMut};
use corelane_crds::format_bytes;
use http_body::Body;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Node, dispatch::Turn, recent::Record, state::Phase};
use crate::{
    call::{Call, Delivery, MAX_PAYLOAD_BYTES, Reply, Timings, until},
    error::CallError,
    protocol::{Fault, ReplyBody},
    transit::{Outbox, SMALL_BYTES, Transit},
};

/// A call that nobody waits for may still end in this time, which saves its sandbox.
pub(super) const CANCEL_GRACE: Duration = Duration::from_millis(100);
/// Many servers write a reply's head and body apart. One that is whole within this time is
/// passed on whole, with its full timings.
const GATHER_TIME: Duration = Duration::from_millis(5);
/// How long a slow caller may keep a core from waiting calls, where the strategy cannot lend it.
const MAX_HOLD: Duration = Duration::from_secs(2);

pub(super) enum Outcome {
    Ended(Result<Reply, CallError>),
    /// The sandbox had died before it saw the request.
    Unsent(Box<Call>),
}

/// Holds a core. On drop it frees it, having killed the sandbox unless that is fit for more.
pub(super) struct Lease {
    node: Node,
    turn: Turn,
    route: Arc<str>,
    payload_bytes: u64,
    reusable: bool,
    /// The request never reached the function, so its time says nothing.
    is_unrun: bool,
    cpu: Option<Duration>,
}

impl Lease {
    pub(super) fn new(node: Node, turn: Turn, call: &Call) -> Self {
        Self {
            node,
            turn,
            route: Record::route(call.request.uri().path()),
            payload_bytes: call.request.body().size_hint().lower(),
            reusable: false,
            is_unrun: false,
            cpu: None,
        }
    }

    pub(super) async fn run(mut self, call: Call) -> Outcome {
        let (delivery, deadline) = (call.delivery, call.deadline);
        let beginning = self.within_timeout(async {
            let (head, mut body) = self.turn.instance.send(call, self.turn.timeout).await?;
            let (payload, is_whole) = gather(&mut body, delivery, &self.node.0.transit).await?;
            Ok((head, payload, (!is_whole).then_some(body)))
        });
        let (head, payload, unfinished) = match beginning.await {
            Ok(beginning) => beginning,
            Err(Fault::Unsent(call)) => {
                self.is_unrun = true;
                return Outcome::Unsent(call);
            }
            Err(fault) => return Outcome::Ended(Err(self.fail(fault).await)),
        };
        let core = self.turn.core;
        let (timings, rest) = match unfinished {
            None => (self.succeed(), None),
            Some(body) => {
                let (outbox, rest) = Outbox::new(&self.node.0.transit);
                let so_far = self.timings();
                tokio::spawn(self.relay(body, outbox, deadline));
                (so_far, Some(rest))
            }
        };
        Outcome::Ended(Ok(Reply {
            head,
            core,
            timings,
            payload,
            rest,
        }))
    }

    /// Passes on the rest of a reply. The core is free once the outbox has it all.
    async fn relay(self, mut body: ReplyBody, mut outbox: Outbox, deadline: Option<Instant>) {
        let pumping = self.within_timeout(self.pump(&mut body, &mut outbox));
        let late = Fault::Aborted(CallError::DeadlineExceeded { started: true });
        let end = match until(deadline, pumping).await.unwrap_or(Err(late)) {
            Ok(()) => Ok(self.succeed()),
            Err(Fault::Aborted(error @ CallError::CallerGone)) if ends_soon(&mut body).await => {
                self.succeed();
                Err(error)
            }
            Err(fault) => Err(self.fail(fault).await),
        };
        outbox.close(end).await;
    }

    async fn pump(&self, body: &mut ReplyBody, outbox: &mut Outbox) -> Result<(), Fault> {
        let mut held = Duration::ZERO;
        while !body.is_whole() {
            if held >= MAX_HOLD {
                return Err(Fault::Aborted(CallError::CallerTooSlow));
            }
            if outbox.has_room() {
                tokio::select! {
                    biased;
                    sent = outbox.send_block() => sent.map_err(Fault::Aborted)?,
                    chunk = body.next() => match chunk? {
                        Some(chunk) => outbox.push(&chunk),
                        None => return Ok(()),
                    },
                }
                continue;
            }
            let since = Instant::now();
            if let Ok(sent) = timeout(MAX_HOLD / 10, outbox.send_block()).await {
                sent.map_err(Fault::Aborted)?;
            }
            if self.node.0.state.lock().idle_cores_delay_calls() {
                held += since.elapsed();
            }
        }
        Ok(())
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
        Timings {
            queue: self.turn.queue,
            cold_start: self.turn.cold_start,
            run: (now - self.turn.began).saturating_sub(paused),
            paused,
        }
    }

    fn succeed(mut self) -> Timings {
        self.reusable = !self.turn.instance.sandbox.has_exited();
        self.record()
    }

    async fn fail(mut self, fault: Fault) -> CallError {
        let instance = self.turn.instance.clone();
        let error = match fault {
            Fault::Unfit(error) => {
                (self.reusable, self.is_unrun) = (true, true);
                return error;
            }
            Fault::Aborted(error) => {
                instance.sandbox.kill().await;
                self.release();
                error
            }
            Fault::Broken(symptom) if *self.node.phase().borrow() != Phase::Stopped => {
                let lived_on = instance.end().await;
                self.release();
                instance.diagnose(symptom, lived_on).await
            }
            Fault::Broken(_) | Fault::Unsent(_) => {
                self.release();
                CallError::Interrupted
            }
        };
        tracing::warn!("{}: {error}", instance.key);
        error
    }

    fn release(mut self) {
        self.record();
    }

    fn record(&mut self) -> Timings {
        let (timings, instance) = (self.timings(), &self.turn.instance);
        self.cpu = instance
            .meter
            .lock()
            .end_call(&instance.sandbox, timings.run);
        self.node.0.recent.push(Record {
            function: instance.key.clone(),
            arrival: SystemTime::now() - timings.total(),
            timings,
            cpu: self.cpu,
            route: self.route.clone(),
            payload_bytes: self.payload_bytes,
            memory: instance.revision.memory,
            shared_cores: self.turn.shared_cores,
        });
        timings
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.reusable && self.cpu.is_none() {
            // Otherwise a cancelled call would count as one that computed throughout.
            let (run, instance) = (self.timings().run, &self.turn.instance);
            self.cpu = instance.meter.lock().end_call(&instance.sandbox, run);
        }
        let (call, cpu, reusable) = (self.turn.call, self.cpu, self.reusable);
        let (instance, is_unrun) = (self.turn.instance.clone(), self.is_unrun);
        let finish = move |node: &Node| {
            node.update(|state| {
                let reusable = reusable && !instance.is_outdated(&state.policy);
                if is_unrun {
                    state.scheduler.handle_unrun(state.now, call, reusable);
                } else {
                    (state.scheduler).handle_finish(state.now, call, reusable, cpu);
                }
            });
        };
        if reusable {
            return finish(&self.node);
        }
        let (node, sandbox) = (self.node.clone(), self.turn.instance.sandbox.clone());
        tokio::spawn(async move {
            sandbox.kill().await;
            finish(&node);
        });
    }
}

async fn ends_soon(body: &mut ReplyBody) -> bool {
    let discard = async {
        while body.next().await?.is_some() {}
        Ok::<_, Fault>(())
    };
    matches!(timeout(CANCEL_GRACE, discard).await, Ok(Ok(())))
}

/// Reads the start of a body, and says whether that is all of it.
async fn gather(
    body: &mut ReplyBody,
    delivery: Delivery,
    transit: &Transit,
) -> Result<(Bytes, bool), Fault> {
    let mut charge = transit.charge();
    let enough = Instant::now() + GATHER_TIME;
    let mut payload = BytesMut::new();
    while !body.is_whole() {
        let next = match delivery {
            Delivery::Whole => body.next().await,
            Delivery::Streamed if payload.len() > SMALL_BYTES => break,
            Delivery::Streamed => match timeout_at(enough, body.next()).await {
                Ok(next) => next,
                Err(_) => break,
            },
        };
        let Some(chunk) = next? else {
            return Ok((payload.freeze(), true));
        };
        if payload.len() + chunk.len() > MAX_PAYLOAD_BYTES {
            let limit = format_bytes(MAX_PAYLOAD_BYTES as u64);
            let cause = format!("its body is over the limit of {limit}; a streamed one has none");
            return Err(Fault::Aborted(CallError::BadReply(cause)));
        }
        charge.add(chunk.len());
        if delivery == Delivery::Whole && charge.is_excessive() {
            return Err(Fault::Aborted(CallError::ReplyDropped));
        }
        payload.extend_from_slice(&chunk);
    }
    Ok((payload.freeze(), body.is_whole()))
}
