//! Takes a reply's body from the function: whole, or as a stream.

use std::time::Duration;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use corelane_model::format_bytes;
use tokio::time::{Instant, timeout, timeout_at};

use super::Lease;
use crate::{
    common::{
        buffers::{Charge, Outbox},
        call::{Delivery, until},
        error::CallError,
        limits::{MAX_PAYLOAD_BYTES, SMALL_BYTES},
    },
    sandboxes::protocol::{Fault, ReplyBody},
};

/// Many servers write a reply's head and body apart. One that is whole within this time is
/// passed on whole, with its full timings.
const GATHER_TIME: Duration = Duration::from_millis(5);
/// How long a slow caller may keep a core from waiting calls, where the strategy cannot lend it.
const MAX_HOLD: Duration = Duration::from_secs(2);
/// A reply that nobody reads may still end in this time, which spares the function a broken pipe.
const CLOSE_GRACE: Duration = Duration::from_millis(100);

impl Lease {
    /// Passes on the rest of a reply. The core is free once the outbox has it all.
    pub(super) async fn relay(
        self,
        mut body: ReplyBody,
        mut outbox: Outbox,
        deadline: Option<Instant>,
    ) {
        let recorder = self.recorder.clone();
        let pumping = self.within_timeout(self.pump(&mut body, &mut outbox));
        let late = Fault::Aborted(CallError::DeadlineExceeded { started: true });
        let end = match until(deadline, pumping).await.unwrap_or(Err(late)) {
            Ok(()) => Ok(self.end(body).await),
            Err(fault) => Err(self.break_off(body, fault).await),
        };
        if let Err(error) = &end {
            recorder.fail(error);
        }
        drop(recorder);
        outbox.close(end).await;
    }

    /// Gives up on a reply that has begun. Unless the function is at fault, its sandbox stays.
    pub(super) async fn break_off(self, body: ReplyBody, fault: Fault) -> CallError {
        match fault {
            Fault::Aborted(error) if !matches!(error, CallError::Timeout(_)) => {
                self.recorder.fail(&error);
                if !matches!(
                    error,
                    CallError::CallerGone | CallError::DeadlineExceeded { .. }
                ) {
                    tracing::warn!("{}: {error}", self.turn.instance.key);
                }
                match error {
                    // The function has been blocked for long, so it has much more to write.
                    CallError::CallerTooSlow => _ = tokio::spawn(self.end(body)),
                    _ => _ = tokio::spawn(self.discard(body)),
                }
                error
            }
            Fault::Reported(error) => {
                self.end(body).await;
                error.into()
            }
            fault => {
                // Its closing is all that tells a shared sandbox to stop writing.
                drop(body);
                self.fail(fault).await
            }
        }
    }

    async fn discard(self, mut body: ReplyBody) {
        let reading = async {
            while body.next().await?.is_some() {}
            Ok(())
        };
        match timeout(CLOSE_GRACE, reading).await {
            Ok(Err(fault @ Fault::Broken(_))) => _ = self.fail(fault).await,
            _ => _ = self.end(body).await,
        }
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
}

/// Reads the start of a body, and says whether that is all of it.
pub(super) async fn gather(
    body: &mut ReplyBody,
    delivery: Delivery,
    mut charge: Charge,
) -> Result<(Bytes, bool), Fault> {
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
