//! Sends a call to a peer, once, and brings its reply back.

use std::{sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_proto::{header::NOT_STARTED, mesh::ReplyPart};
use http::HeaderValue;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, timeout},
};
use tonic::{Status, Streaming};

use super::{
    ledger::{Event, Ledger, Listing},
    outgoing::Outgoing,
    remote::{Connector, Remote, cause},
    wire,
};
use crate::{
    common::{
        buffers::{Buffers, Charge},
        call::{Call, Delivery, Piece, Reply, Timings, until},
        error::CallError,
        limits::{MAX_PAYLOAD_BYTES, STALL_TIMEOUT},
        phase::Phase,
    },
    observe::Recorder,
};

/// The peer keeps the deadline too, and only it can say whether the call had started.
const DEADLINE_GRACE: Duration = Duration::from_millis(250);

/// A call that a peer has agreed to take.
pub(crate) struct Forward<'a> {
    pub(crate) peer: &'a Remote,
    pub(crate) call: &'a Call,
    /// Since it arrived.
    pub(crate) waited: Duration,
    pub(crate) recorder: &'a Recorder,
    pub(crate) buffers: &'a Buffers,
    pub(crate) phase: watch::Receiver<Phase>,
}

impl Forward<'_> {
    pub(super) async fn run(
        self,
        connector: &Arc<dyn Connector>,
        ledger: &Arc<Ledger>,
        on_lost: impl Fn(&Remote) + Clone + Send + 'static,
    ) -> Result<Reply, CallError> {
        let Self {
            peer, call, waited, ..
        } = self;
        ledger.count(Event::Sent);
        let counted = ledger.clone();
        let on_lost = move |peer: &Remote| {
            counted.count(Event::Lost);
            on_lost(peer);
        };
        // Kept in case the call comes back, and not counted by the queue meanwhile.
        let _kept = (self.buffers).keep(&call.function, call.payload().len() as u64);
        let _listing = ledger.list(&call.lineage);
        let outgoing = Outgoing::new(call, waited);
        let mut limits = self.limits();
        let sending = async {
            let opening = async { peer.client(connector).await?.run(outgoing.parts()).await };
            let parts =
                opening
                    .await
                    .map_err(|status| match status.metadata().get(NOT_STARTED) {
                        Some(flag) if flag == "true" => {
                            CallError::NoPeer(status.message().to_owned())
                        }
                        _ => lost(peer, &status),
                    })?;
            let incoming = Incoming {
                peer: peer.clone(),
                parts: parts.into_inner(),
                node: None,
            };
            self.receive(incoming, ledger, on_lost.clone()).await
        };
        let outcome = limits.apply(sending).await.map_err(|error| match error {
            CallError::PeerLost(cause) if outgoing.recall() => CallError::NoPeer(cause),
            CallError::Interrupted if outgoing.recall() => CallError::Draining,
            error => error,
        });
        match &outcome {
            Err(error) if !error.may_have_started() => ledger.count(Event::Returned),
            Err(CallError::PeerLost(_)) => on_lost(peer),
            _ => {}
        }
        outcome
    }

    fn limits(&self) -> Limits {
        Limits {
            deadline: (self.call.deadline).and_then(|it| it.checked_add(DEADLINE_GRACE)),
            phase: self.phase.clone(),
        }
    }

    async fn receive(
        &self,
        mut incoming: Incoming,
        ledger: &Arc<Ledger>,
        on_lost: impl FnOnce(&Remote) + Send + 'static,
    ) -> Result<Reply, CallError> {
        let Self { call, recorder, .. } = *self;
        let mut first = incoming.next().await?;
        let head = first.head.take();
        let (data, mut end) = incoming.open(first);
        let reply = head.and_then(|head| wire::decode_head(head, incoming.node.clone()));
        let Some(mut reply) = reply else {
            let garbled = || lost(&incoming.peer, &Status::internal("its reply is garbled"));
            let error = end.and_then(Result::err).unwrap_or_else(garbled);
            incoming.finish();
            return Err(error);
        };
        reply.payload = data;
        if end.is_none() && call.delivery == Delivery::Whole {
            let charge = self.buffers.reply(&call.function);
            end = Some(incoming.gather_whole(&mut reply.payload, charge).await);
        }
        let Some(end) = end else {
            let (caller, rest) = mpsc::channel(2);
            recorder.relay(reply.timings);
            let relay = Relay {
                caller,
                limits: self.limits(),
                stall_timeout: call.lineage.stall_timeout(),
                recorder: recorder.clone(),
                _listing: ledger.list(&call.lineage),
            };
            tokio::spawn(relay.run(incoming, on_lost));
            reply.rest = Some(rest);
            return Ok(reply);
        };
        reply.timings = end?;
        recorder.note(|timeline| timeline.timings = reply.timings);
        incoming.finish();
        Ok(reply)
    }
}

/// Passes on a reply that streams.
struct Relay {
    caller: mpsc::Sender<Piece>,
    limits: Limits,
    stall_timeout: Duration,
    recorder: Recorder,
    _listing: Listing,
}

impl Relay {
    /// Reads from the peer only as fast as the caller reads from us.
    async fn run(self, mut incoming: Incoming, on_lost: impl FnOnce(&Remote)) {
        let Self {
            caller,
            mut limits,
            stall_timeout,
            recorder,
            _listing,
        } = self;
        let peer = incoming.peer.clone();
        let end = loop {
            let part = tokio::select! {
                part = limits.apply(incoming.next()) => part,
                () = caller.closed() => return recorder.fail(&CallError::CallerGone),
            };
            let (data, end) = match part {
                Ok(part) => incoming.open(part),
                Err(error) => break Err(error),
            };
            let sending = caller.send_timeout(Piece::Data(data.clone()), stall_timeout);
            if !data.is_empty() && sending.await.is_err() {
                return recorder.fail(match caller.is_closed() {
                    true => &CallError::CallerGone,
                    false => &CallError::CallerTooSlow,
                });
            }
            if let Some(end) = end {
                incoming.finish();
                break end;
            }
        };
        if matches!(end, Err(CallError::PeerLost(_))) {
            on_lost(&peer);
        }
        match &end {
            Ok(timings) => recorder.note(|timeline| timeline.timings = *timings),
            Err(error) => recorder.fail(error),
        }
        drop(recorder);
        let _ = caller.send_timeout(Piece::End(end), stall_timeout).await;
    }
}

/// What ends the wait for a peer that is alive.
struct Limits {
    deadline: Option<Instant>,
    phase: watch::Receiver<Phase>,
}

impl Limits {
    async fn apply<T>(
        &mut self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let late = CallError::DeadlineExceeded { started: true };
        tokio::select! {
            biased;
            outcome = until(self.deadline, work) => outcome.unwrap_or(Err(late)),
            () = Phase::reached(&mut self.phase, Phase::Stopped) => Err(CallError::Interrupted),
        }
    }
}

struct Incoming {
    peer: Remote,
    parts: Streaming<ReplyPart>,
    node: Option<HeaderValue>,
}

impl Incoming {
    async fn next(&mut self) -> Result<ReplyPart, CallError> {
        let cut_short = || Err(Status::internal("its reply stopped short"));
        let part = self.parts.message().await.transpose();
        (part.unwrap_or_else(cut_short)).map_err(|status| lost(&self.peer, &status))
    }

    /// Gives a part's data and, if it is the last, how the call ended.
    fn open(&mut self, part: ReplyPart) -> (Bytes, Option<Result<Timings, CallError>>) {
        if !part.node.is_empty() {
            self.node = part.node.try_into().ok();
        }
        let failure = (part.failure).map(|it| Err(wire::decode_failure(it, self.node.clone())));
        (part.data, failure.or(part.done.map(|it| Ok(it.into()))))
    }

    async fn gather_whole(
        &mut self,
        payload: &mut Bytes,
        mut charge: Charge,
    ) -> Result<Timings, CallError> {
        let mut whole = BytesMut::from(&payload[..]);
        loop {
            let part = self.next().await?;
            let (data, end) = self.open(part);
            charge.add(data.len());
            if charge.is_excessive() || whole.len() + data.len() > MAX_PAYLOAD_BYTES {
                return Err(CallError::ReplyDropped);
            }
            whole.extend_from_slice(&data);
            if let Some(end) = end {
                *payload = whole.freeze();
                return end;
            }
        }
    }

    /// Reads the trailers, so that the stream ends without a reset.
    fn finish(mut self) {
        tokio::spawn(async move { drop(timeout(STALL_TIMEOUT, self.parts.message()).await) });
    }
}

fn lost(peer: &Remote, status: &Status) -> CallError {
    tracing::debug!("lost the peer {}: {status:?}", peer.address());
    CallError::PeerLost(cause(status))
}
