//! Receives request bodies within bounded memory.

use std::time::Duration;

use bytes::Bytes;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};
use tonic::body::Body;

use super::limits::Hold;
use crate::{
    error::CallError,
    transit::{PARENT_PATIENCE, SMALL_BYTES, STALL_TIMEOUT, Transit},
};

/// Many clients read no answer until they have sent everything, so we let a refused one finish.
const LINGER: Duration = Duration::from_secs(10);
/// So that one that trickles does not hold its memory for ever.
const MAX_TIME: Duration = Duration::from_mins(5);
const GROWTH: usize = 8;

/// A request's body, of which nothing is read until its caller has been let in.
pub(crate) struct Upload {
    /// With the request's part of its address's share.
    unread: Option<(Incoming, Hold)>,
    /// Copied out at once, since a queued call must not pin its connection's buffers.
    payload: Vec<u8>,
    patience: Duration,
}

impl Upload {
    pub(super) fn new(body: Incoming, hold: Hold) -> Self {
        Self {
            unread: Some((body, hold)),
            payload: Vec::new(),
            patience: STALL_TIMEOUT,
        }
    }

    pub(super) fn patient(mut self) -> Self {
        self.patience = PARENT_PATIENCE;
        self
    }

    /// Reads just until `find` has seen enough, which must be after a few bytes.
    pub(super) async fn peek<T>(
        &mut self,
        find: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, CallError> {
        loop {
            if let Some(found) = find(&self.payload) {
                return Ok(Some(found));
            }
            match self.next_data().await? {
                Some(data) => self.payload.extend_from_slice(&data),
                None => return Ok(None),
            }
        }
    }

    pub(crate) async fn receive(
        mut self,
        limit: usize,
        transit: &Transit,
    ) -> Result<Bytes, CallError> {
        let announced = (self.unread.as_ref()).map_or(0, |(body, _)| body.size_hint().lower());
        if announced > limit.saturating_sub(self.payload.len()) as u64 {
            return Err(CallError::PayloadTooLarge);
        }
        let expected = self.payload.len() + announced as usize;
        let mut charge = transit.keep(0);
        charge.add(self.payload.len());
        let began = Instant::now();
        while let Some(data) = self.next_data().await? {
            if began.elapsed() > self.patience.max(MAX_TIME) {
                let cause = format!("the request's body took over {MAX_TIME:?}");
                return Err(CallError::Malformed(cause));
            }
            if self.payload.len() + data.len() > limit {
                return Err(CallError::PayloadTooLarge);
            }
            charge.add(data.len());
            if charge.is_excessive() {
                return Err(CallError::QueueFull("queue.maxBytes"));
            }
            // Room follows what has come, since anybody can announce 32Mi on every stream.
            let needed = self.payload.len() + data.len();
            if (self.payload.capacity() + 1..=expected).contains(&needed) {
                let room = expected.min(needed * GROWTH);
                self.payload.reserve_exact(room - self.payload.len());
            }
            self.payload.extend_from_slice(&data);
        }
        Ok(std::mem::take(&mut self.payload).into())
    }

    /// For a service that reads it by itself.
    pub(crate) fn into_body(mut self) -> Body {
        self.unread.take().map_or_else(Body::empty, |(body, hold)| {
            Body::new(body.map_frame(move |frame| {
                let _lasts_as_long_as_the_body = &hold;
                frame
            }))
        })
    }

    async fn next_data(&mut self) -> Result<Option<Bytes>, CallError> {
        let Some((body, hold)) = self.unread.as_mut().filter(|it| !it.0.is_end_stream()) else {
            return Ok(None);
        };
        let frame = timeout(self.patience, body.frame()).await.map_err(|_| {
            CallError::Malformed(format!("the request's body stalled for {STALL_TIMEOUT:?}"))
        })?;
        let frame = frame.transpose().map_err(|error| {
            CallError::Malformed(format!("the request's body broke off: {error}"))
        })?;
        let Some(data) = frame.and_then(|frame| frame.into_data().ok()) else {
            self.unread = None;
            return Ok(None);
        };
        // `Transit` lets every call have a small payload, so their number is bounded here.
        if self.payload.len() < SMALL_BYTES {
            hold.add(data.len().min(SMALL_BYTES));
            if hold.is_excessive() {
                return Err(CallError::OverShare);
            }
        }
        Ok(Some(data))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((mut body, mut hold)) = self.unread.take()
            && !body.is_end_stream()
        {
            hold.keep_only_a_stream();
            if !hold.is_excessive() {
                tokio::spawn(timeout(LINGER, async move {
                    let _hold = hold;
                    while let Some(Ok(_)) = body.frame().await {}
                }));
            }
        }
    }
}
