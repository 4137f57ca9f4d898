//! Receives request bodies within bounded memory.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::error::CallError;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Many clients read no answer until they have sent everything, so we let a refused one finish.
const LINGER: Duration = Duration::from_secs(10);

/// Counts the bytes of the bodies that are still arriving.
#[derive(Default)]
pub(super) struct Uploads(AtomicU64);

impl Uploads {
    /// One body may hold `limit` bytes, and all of them together `budget` more.
    pub(super) async fn receive(
        &self,
        mut body: Incoming,
        limit: usize,
        budget: impl Fn() -> u64,
    ) -> Result<Bytes, CallError> {
        let received = self.read(&mut body, limit, budget).await;
        if received.is_err() {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(LINGER, discard));
        }
        received
    }

    async fn read(
        &self,
        body: &mut Incoming,
        limit: usize,
        budget: impl Fn() -> u64,
    ) -> Result<Bytes, CallError> {
        let announced = body.size_hint().lower();
        if announced > limit as u64 {
            return Err(CallError::PayloadTooLarge);
        }
        let mut charge = Charge {
            total: &self.0,
            bytes: 0,
        };
        // Copied out at once, since a queued call must not pin its connection's buffers.
        let mut payload = Vec::with_capacity(announced as usize);
        while !body.is_end_stream()
            && let Some(data) = next_data(body).await?
        {
            if payload.len() + data.len() > limit {
                return Err(CallError::PayloadTooLarge);
            }
            let excess = charge.add(data.len() as u64).saturating_sub(limit as u64);
            if excess > 0 && excess > budget() {
                return Err(CallError::QueueFull("queue.maxBytes"));
            }
            payload.extend_from_slice(&data);
        }
        Ok(payload.into())
    }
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

struct Charge<'a> {
    total: &'a AtomicU64,
    bytes: u64,
}

impl Charge<'_> {
    /// Gives the new total.
    fn add(&mut self, bytes: u64) -> u64 {
        self.bytes += bytes;
        self.total.fetch_add(bytes, Ordering::Relaxed) + bytes
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
