//! Receives request bodies within bounded memory.

use std::{cell::LazyCell, ops::DerefMut, time::Duration};

use bytes::Bytes;
use http::{Request, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};
use tonic::body::Body;

use super::{limits::MAX_HEAD_BYTES, quota::Hold};
use crate::common::{
    buffers::{Buffers, Charge},
    call::until,
    error::CallError,
    limits::{PARENT_STALL_TIMEOUT, SMALL_BYTES, STALL_TIMEOUT},
};

/// Many clients read no answer until they have sent everything, so we let a refused one finish.
const LINGER: Duration = Duration::from_secs(10);
/// So that one that trickles does not hold its memory for ever.
const MAX_TIME: Duration = Duration::from_mins(5);
const GROWTH: usize = 8;
/// What a body without a length may reach before it needs room. An HTTP/2 client can send as
/// much before it hears from us.
const UNRESERVED_BYTES: usize = 1 << 20;
/// The head of an upload that waits, and what its connection has read ahead.
const WAITING_BYTES: usize = 128 << 10;

/// A request's body, of which nothing is read until its caller has been let in.
pub(super) struct Upload {
    /// With the request's part of its address's quota.
    unread: Option<(Incoming, Hold)>,
    /// Copied out at once, since a queued call must not pin its connection's buffers.
    payload: Vec<u8>,
    length: Option<usize>,
    /// Not in HTTP/2, where a stream that we do not read uses up its whole connection's window.
    may_wait: bool,
    stall_timeout: Duration,
}

impl Upload {
    pub(super) fn wrap(request: Request<Incoming>, hold: Hold) -> Request<Self> {
        let may_wait = request.version() < Version::HTTP_2;
        request.map(|body| Self {
            length: (body.size_hint().exact()).map(|it| it.try_into().unwrap_or(usize::MAX)),
            unread: Some((body, hold)),
            payload: Vec::new(),
            may_wait,
            stall_timeout: STALL_TIMEOUT,
        })
    }

    pub(super) fn of_parent(mut self) -> Self {
        self.stall_timeout = PARENT_STALL_TIMEOUT;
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
            let Some(data) = self.next_data().await? else {
                return Ok(None);
            };
            if let Some((_, hold)) = &mut self.unread {
                hold.add(data.len());
                if hold.is_excessive() {
                    return Err(CallError::OverQuota);
                }
            }
            self.append(&data);
        }
    }

    /// Takes its whole length from its first bytes, where no header gave it.
    pub(super) fn announce(&mut self, length: usize) {
        self.length.get_or_insert(length);
    }

    /// Once it has room for its length it is never refused for lack of it. Without a length it
    /// needs room only if it turns out long.
    pub(super) async fn receive(
        mut self,
        limit: usize,
        function: &str,
        deadline: Option<Instant>,
        buffers: &Buffers,
    ) -> Result<Bytes, CallError> {
        let most = self.length.unwrap_or(limit);
        if most > limit {
            return Err(CallError::PayloadTooLarge);
        }
        // Nearly every upload is small and states its length, and never needs it.
        let mut unreserved = LazyCell::new(|| buffers.unreserved(function));
        let mut room = None::<Charge>;
        self.count_start(most, &mut unreserved)?;
        let mut began = Instant::now();
        while self.payload.len() <= most {
            let has_outgrown = room.take_if(|it| it.bytes() < self.payload.len()).is_some();
            if has_outgrown || (room.is_none() && self.needs_room(&mut unreserved)) {
                let (bytes, asked) = (self.room_to_ask(most), Instant::now());
                let reserving = self.reserve(bytes, function, &mut unreserved, buffers);
                let late = CallError::DeadlineExceeded { started: false };
                room = Some(until(deadline, Box::pin(reserving)).await.ok_or(late)??);
                unreserved.resize(0);
                began += asked.elapsed();
            }
            let Some(data) = self.next_data().await? else {
                return Ok(std::mem::take(&mut self.payload).into());
            };
            if began.elapsed() > self.stall_timeout.max(MAX_TIME) {
                let cause = format!("the request's body took over {MAX_TIME:?}");
                return Err(CallError::Malformed(cause));
            }
            self.append(&data);
        }
        Err(match self.length {
            Some(_) => CallError::malformed("the request's body is longer than it announced"),
            None => CallError::PayloadTooLarge,
        })
    }

    fn needs_room(&self, unreserved: &mut impl DerefMut<Target = Charge>) -> bool {
        if let Some(length) = self.length {
            return length > SMALL_BYTES;
        }
        let most_so_far = self.payload.len().max(unreserved.bytes());
        unreserved.resize(most_so_far);
        self.payload.len() > UNRESERVED_BYTES || !unreserved.may_read_ahead()
    }

    /// One that cannot wait would be refused for room that it may never use, so it asks in steps.
    fn room_to_ask(&self, most: usize) -> usize {
        match self.length.is_some() || self.may_wait {
            true => most,
            false => most.min(2 * self.payload.len().max(SMALL_BYTES)),
        }
    }

    /// Holds the sender back by not reading, which also delays a `100 Continue`.
    async fn reserve(
        &mut self,
        bytes: usize,
        function: &str,
        unreserved: &mut Charge,
        buffers: &Buffers,
    ) -> Result<Charge, CallError> {
        // Its namespace pays from here on, and not an address that may be a gateway's.
        if let Some((_, hold)) = &mut self.unread {
            hold.keep_only_a_stream();
        }
        let mut room = buffers.upload(function);
        if room.try_reserve(bytes) {
            return Ok(room);
        }
        unreserved.resize(self.payload.len() + WAITING_BYTES);
        if !self.may_wait || unreserved.is_excessive() {
            return Err(CallError::NoUploadRoom);
        }
        let waiting = timeout(buffers.max_wait(), room.reserve(bytes));
        waiting.await.map_err(|_| CallError::QueueTimeout)?;
        Ok(room)
    }

    /// `Buffers` lets every call have a small payload, so their number is bounded here, by address.
    /// All namespaces may share a gateway's, so once that fills up each pays for its own.
    fn count_start(
        &mut self,
        most: usize,
        unreserved: &mut impl DerefMut<Target = Charge>,
    ) -> Result<(), CallError> {
        let to_come = most.min(SMALL_BYTES).saturating_sub(self.payload.len());
        let Some((_, hold)) = self.unread.as_mut().filter(|_| to_come > 0) else {
            return Ok(());
        };
        hold.add(to_come);
        if !hold.is_crowded() {
            return Ok(());
        }
        hold.keep_only_a_stream();
        unreserved.resize(MAX_HEAD_BYTES as usize + SMALL_BYTES);
        match unreserved.is_excessive() {
            true => Err(CallError::NoUploadRoom),
            false => Ok(()),
        }
    }

    fn append(&mut self, data: &[u8]) {
        // Memory follows what has come, since anybody can announce a length on every stream.
        let (needed, length) = (self.payload.len() + data.len(), self.length.unwrap_or(0));
        if (self.payload.capacity() + 1..=length).contains(&needed) {
            let capacity = length.min(needed * GROWTH);
            self.payload.reserve_exact(capacity - self.payload.len());
        }
        self.payload.extend_from_slice(data);
    }

    /// For a service that reads it by itself.
    pub(super) fn into_body(mut self) -> Body {
        self.unread.take().map_or_else(Body::empty, |(body, hold)| {
            Body::new(body.map_frame(move |frame| {
                let _lasts_as_long_as_the_body = &hold;
                frame
            }))
        })
    }

    async fn next_data(&mut self) -> Result<Option<Bytes>, CallError> {
        let Some((body, _)) = self.unread.as_mut().filter(|it| !it.0.is_end_stream()) else {
            return Ok(None);
        };
        let frame = timeout(self.stall_timeout, body.frame())
            .await
            .map_err(|_| {
                CallError::Malformed(format!("the request's body stalled for {STALL_TIMEOUT:?}"))
            })?;
        let frame = frame.transpose().map_err(|error| {
            CallError::Malformed(format!("the request's body broke off: {error}"))
        })?;
        let Some(data) = frame.and_then(|frame| frame.into_data().ok()) else {
            self.unread = None;
            return Ok(None);
        };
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
