//! Follows what one connection waits for, and counts its replies until they are written.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU64, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::Response;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, sleep};
use tonic::{Status, body::Body};

use super::{
    limits::Limits,
    quota::{Hold, Quota, Resource, head_bytes},
};
use crate::common::limits::STALL_TIMEOUT;

/// More than one stream's buffers, so that a gateway's stalled connections do not cost it the others.
const UNREAD_ALLOWANCE: usize = 256 << 10;

/// Enough for a handshake and a request with a token, whatever other connections hold.
pub(super) const UNADMITTED_ALLOWANCE: usize = 8 << 10;

pub(super) struct Activity {
    quota: Arc<Quota>,
    /// Whether a call or another agent has been let in on it.
    is_admitted: AtomicBool,
    /// Bytes since its last request began, until it is admitted.
    received: AtomicUsize,
    opened: Instant,
    has_asked: AtomicBool,
    /// Milliseconds from `opened` to the last sign of life.
    last_active: AtomicU64,
    /// Requests that wait for us or for a function, and not for their caller to read.
    working: AtomicUsize,
    unread: AtomicUsize,
}

impl Activity {
    pub(super) fn new(quota: Arc<Quota>) -> Arc<Self> {
        Arc::new(Self {
            quota,
            is_admitted: AtomicBool::new(false),
            received: AtomicUsize::new(0),
            opened: Instant::now(),
            has_asked: AtomicBool::new(false),
            last_active: AtomicU64::new(0),
            working: AtomicUsize::new(0),
            unread: AtomicUsize::new(0),
        })
    }

    pub(super) fn hold(&self, resource: Resource, amount: usize) -> Hold {
        self.quota.hold(resource, amount)
    }

    pub(super) fn note_admitted(&self) {
        self.is_admitted.store(true, Relaxed);
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.is_admitted.load(Relaxed)
    }

    /// Gives the total since the last request began.
    pub(super) fn note_received(&self, bytes: usize) -> usize {
        self.received.fetch_add(bytes, Relaxed) + bytes
    }

    pub(super) fn begin_request(self: &Arc<Self>) -> Work {
        self.has_asked.store(true, Relaxed);
        self.received.store(0, Relaxed);
        self.work()
    }

    fn work(self: &Arc<Self>) -> Work {
        self.working.fetch_add(1, Relaxed);
        Work(self.clone())
    }

    pub(super) fn has_too_much_unread(&self) -> bool {
        let allowance = match self.is_admitted() {
            true => UNREAD_ALLOWANCE,
            false => UNADMITTED_ALLOWANCE,
        };
        self.unread.load(Relaxed) > allowance && self.quota.is_exceeded(Resource::Unread)
    }

    /// Waits until the caller has been silent, or has read nothing, for longer than it may.
    pub(super) async fn abandoned(&self, limits: Limits) {
        let stall = STALL_TIMEOUT.min(limits.idle_timeout);
        loop {
            let limit = match (self.has_asked.load(Relaxed), self.unread.load(Relaxed)) {
                (false, _) => limits.header_timeout,
                (true, 0) => limits.idle_timeout,
                (true, _) => stall,
            };
            match limit.checked_sub(self.silence()) {
                Some(left) => sleep(left.min(stall)).await,
                None => return,
            }
        }
    }

    pub(super) fn silence(&self) -> Duration {
        if self.working.load(Acquire) > 0 {
            return Duration::ZERO;
        }
        let last_active = Duration::from_millis(self.last_active.load(Relaxed));
        self.opened.elapsed().saturating_sub(last_active)
    }

    fn note_active(&self) {
        let now = self.opened.elapsed().as_millis();
        self.last_active.store(now as u64, Relaxed);
    }

    fn count(self: &Arc<Self>, bytes: usize) -> Unread {
        self.unread.fetch_add(bytes, Relaxed);
        Unread(self.clone(), self.quota.hold(Resource::Unread, bytes))
    }
}

pub(super) struct Work(Arc<Activity>);

impl Work {
    pub(super) fn finish(self, response: Response<Body>) -> Response<Counted> {
        let head = self.0.count(head_bytes(response.headers()));
        response.map(|body| Counted {
            body,
            head,
            work: None,
        })
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.note_active();
        self.0.working.fetch_sub(1, Release);
    }
}

struct Unread(Arc<Activity>, Hold);

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.note_active();
        self.0.unread.fetch_sub(self.1.amount(), Relaxed);
    }
}

/// It lives as long as the data does, however deep in HTTP/2's buffers.
struct Chunk {
    data: Bytes,
    _count: Unread,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

/// A reply's body. It breaks off if its connection holds too much that nobody reads.
pub(super) struct Counted {
    body: Body,
    head: Unread,
    work: Option<Work>,
}

impl http_body::Body for Counted {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { body, head, work } = &mut *self;
        let activity = &head.0;
        let Poll::Ready(frame) = Pin::new(body).poll_frame(context) else {
            work.get_or_insert_with(|| activity.work());
            return Poll::Pending;
        };
        *work = None;
        let count = |data: Bytes| {
            let _count = activity.count(data.len());
            Bytes::from_owner(Chunk { data, _count })
        };
        Poll::Ready(frame.map(|frame| match frame? {
            frame if frame.is_data() && activity.has_too_much_unread() => Err(Status::internal(
                "the caller has left too many replies unread",
            )),
            frame => Ok(frame.map_data(count)),
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
