//! Receives request bodies within bounded memory.

use std::time::Duration;

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::{
    error::CallError,
    transit::{STALL_TIMEOUT, Transit},
};

/// Many clients read no answer until they have sent everything, so we let a refused one finish.
const LINGER: Duration = Duration::from_secs(10);

pub(super) async fn receive(
    mut body: Incoming,
    limit: usize,
    transit: &Transit,
) -> Result<Bytes, CallError> {
    let received = read(&mut body, limit, transit).await;
    if received.is_err() {
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(LINGER, discard));
    }
    received
}

async fn read(body: &mut Incoming, limit: usize, transit: &Transit) -> Result<Bytes, CallError> {
    let announced = body.size_hint().lower();
    if announced > limit as u64 {
        return Err(CallError::PayloadTooLarge);
    }
    let mut charge = transit.charge();
    // Copied out at once, since a queued call must not pin its connection's buffers.
    let mut payload = Vec::with_capacity(announced as usize);
    while !body.is_end_stream()
        && let Some(data) = next_data(body).await?
    {
        if payload.len() + data.len() > limit {
            return Err(CallError::PayloadTooLarge);
        }
        charge.add(data.len());
        if charge.is_excessive() {
            return Err(CallError::QueueFull("queue.maxBytes"));
        }
        payload.extend_from_slice(&data);
    }
    Ok(payload.into())
}

async fn next_data(body: &mut Incoming) -> Result<Option<Bytes>, CallError> {
    match timeout(STALL_TIMEOUT, body.frame()).await {
        Ok(None) => Ok(None),
        Ok(Some(Ok(frame))) => Ok(frame.into_data().ok()),
        Ok(Some(Err(error))) => Err(CallError::Malformed(format!(
            "the request's body broke off: {error}"
        ))),
        Err(_) => Err(CallError::Malformed(format!(
            "the request's body stalled for {STALL_TIMEOUT:?}"
        ))),
    }
}
