//! Takes a reply's body from the function: whole, or as a stream.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use corelane_model::format_bytes;
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    common::{
        buffers::{Charge, Outbox},
        call::Delivery,
        error::CallError,
        limits::{MAX_PAYLOAD_BYTES, SMALL_BYTES},
    },
    sandboxes::{Body, protocol::Fault},
};

/// Many servers write a reply's head and body apart. One that is whole within this time is
/// passed on whole, with its full timings.
const GATHER_TIME: Duration = Duration::from_millis(5);
/// How long a slow caller may keep a core from waiting calls, where the strategy cannot lend it.
const MAX_HOLD: Duration = Duration::from_secs(2);
/// A reply that nobody reads may still end in this time, which spares the function a broken pipe.
const CLOSE_GRACE: Duration = Duration::from_millis(100);

/// Reads the start of a body, and says whether that is all of it.
pub(super) async fn gather(
    body: &mut impl Body,
    delivery: Delivery,
    charge: impl Fn() -> Charge,
) -> Result<(Bytes, bool), Fault> {
    let enough = Instant::now() + GATHER_TIME;
    let (mut payload, mut counted) = (BytesMut::new(), None);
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
        // A small one is not counted, so most replies need no charge.
        if payload.len() + chunk.len() > SMALL_BYTES {
            let charge = counted.get_or_insert_with(&charge);
            charge.resize(payload.len() + chunk.len());
            if delivery == Delivery::Whole && charge.is_excessive() {
                return Err(Fault::Aborted(CallError::ReplyDropped));
            }
        }
        payload.extend_from_slice(&chunk);
    }
    Ok((payload.freeze(), body.is_whole()))
}

/// Moves the rest of a body into the outbox. `delays_calls` says whether a wait for the caller
/// keeps a core from others.
pub(super) async fn pump(
    body: &mut impl Body,
    outbox: &mut Outbox,
    delays_calls: impl Fn() -> bool,
) -> Result<(), Fault> {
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
        if delays_calls() {
            held += since.elapsed();
        }
    }
    Ok(())
}

/// Reads on for a moment in a body that nobody wants.
pub(super) async fn discard(body: &mut impl Body) -> Result<(), Fault> {
    let reading = async {
        while body.next().await?.is_some() {}
        Ok(())
    };
    timeout(CLOSE_GRACE, reading).await.unwrap_or(Ok(()))
}
