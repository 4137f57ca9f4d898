//! Bounds the memory of payloads on their way in or out, however slow the callers are.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::{
    call::{MAX_PAYLOAD_BYTES, Timings},
    error::CallError,
};

/// How long a caller may go without sending or reading anything.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A function that calls another may be paused by us. It is its own end that ends the wait.
pub(crate) const PARENT_PATIENCE: Duration = Duration::from_hours(7 * 24);
/// What each call may have in transit whatever the others hold, so that large ones starve none.
pub(crate) const SMALL_BYTES: usize = 64 << 10;
/// Streams can wait, so they leave most of the room to payloads that cannot.
const STREAMS_FILL: f64 = 0.4;
const MIN_LIMIT: u64 = 4 * MAX_PAYLOAD_BYTES as u64;

#[derive(Clone, Default)]
pub(crate) struct Transit(Arc<Totals>);

#[derive(Default)]
struct Totals {
    used: AtomicU64,
    kept: AtomicU64,
    limit: AtomicU64,
}

impl Transit {
    /// Payloads in transit get half as much again as queued ones.
    pub(crate) fn follow_queue_limit(&self, max_queued_bytes: u64) {
        self.0.limit.store(max_queued_bytes / 2, Ordering::Relaxed);
    }

    pub(crate) fn charge(&self) -> Charge {
        Charge {
            transit: self.clone(),
            bytes: 0,
        }
    }

    pub(crate) fn keep(&self, bytes: u64) -> Kept {
        self.0.kept.fetch_add(bytes, Ordering::Relaxed);
        Kept(self.clone(), bytes)
    }

    /// The share of the limit that is in use, with so many bytes `besides`.
    fn fill(&self, besides: u64) -> f64 {
        let limit = self.0.limit.load(Ordering::Relaxed).max(MIN_LIMIT);
        (self.0.used.load(Ordering::Relaxed) + besides) as f64 / limit as f64
    }
}

/// The payload of a call that is arriving, on offer or with a peer. These hold back uploads,
/// which can be sent again, and never replies, which cannot.
pub(crate) struct Kept(Transit, u64);

impl Kept {
    pub(crate) fn add(&mut self, bytes: usize) {
        self.1 += bytes as u64;
        self.0.0.kept.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub(crate) fn is_excessive(&self) -> bool {
        self.1 > SMALL_BYTES as u64 && self.0.fill(self.0.0.kept.load(Ordering::Relaxed)) > 1.0
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.0.kept.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// One reply's part of the total.
pub(crate) struct Charge {
    transit: Transit,
    bytes: usize,
}

impl Charge {
    pub(crate) fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.transit
            .0
            .used
            .fetch_add(bytes as u64, Ordering::Relaxed);
    }

    fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.transit
            .0
            .used
            .fetch_sub(bytes as u64, Ordering::Relaxed);
    }

    pub(crate) fn is_excessive(&self) -> bool {
        self.passes(1.0)
    }

    fn passes(&self, fill: f64) -> bool {
        self.bytes > SMALL_BYTES && self.transit.fill(0) > fill
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

/// A reply's body as a caller gets it. If it stops short of `End`, the caller was too slow.
pub(crate) type Pieces = mpsc::Receiver<Piece>;

pub(crate) enum Piece {
    Data(Bytes),
    End(Result<Timings, CallError>),
}

/// What a function has produced and its caller has yet to take.
pub(crate) struct Outbox {
    blocks: VecDeque<BytesMut>,
    charge: Charge,
    caller: mpsc::Sender<Piece>,
    waiting_since: Instant,
    pub(crate) patience: Duration,
}

impl Outbox {
    pub(crate) fn new(transit: &Transit) -> (Self, Pieces) {
        let (caller, pieces) = mpsc::channel(2);
        let outbox = Self {
            blocks: VecDeque::new(),
            charge: transit.charge(),
            caller,
            waiting_since: Instant::now(),
            patience: STALL_TIMEOUT,
        };
        (outbox, pieces)
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.blocks.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.charge.add(bytes.len());
        for chunk in bytes.chunks(SMALL_BYTES) {
            match self.blocks.back_mut() {
                Some(last) if last.len() + chunk.len() <= SMALL_BYTES => {
                    last.extend_from_slice(chunk)
                }
                _ => self.blocks.push_back(chunk.into()),
            }
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.charge.bytes <= MAX_PAYLOAD_BYTES && !self.charge.passes(STREAMS_FILL)
    }

    pub(crate) fn is_excessive(&self) -> bool {
        self.charge.is_excessive()
    }

    /// Hands over a block, if there is one, or waits for the caller to go. It is safe to cancel.
    pub(crate) async fn send_block(&mut self) -> Result<(), CallError> {
        if self.blocks.is_empty() {
            self.caller.closed().await;
            return Err(CallError::CallerGone);
        }
        let room = timeout_at(self.waiting_since + self.patience, self.caller.reserve()).await;
        let room = room.map_err(|_| CallError::CallerTooSlow)?;
        let room = room.map_err(|_| CallError::CallerGone)?;
        let block = self.blocks.pop_front().unwrap_or_default();
        self.charge.release(block.len());
        room.send(Piece::Data(block.freeze()));
        self.waiting_since = Instant::now();
        Ok(())
    }

    /// Hands over the rest, and then how the call ended.
    pub(crate) async fn close(mut self, end: Result<Timings, CallError>) {
        if matches!(end, Err(CallError::CallerTooSlow)) {
            return;
        }
        while !self.blocks.is_empty() {
            if self.send_block().await.is_err() {
                return;
            }
        }
        let _ = self
            .caller
            .send_timeout(Piece::End(end), self.patience)
            .await;
    }
}

#[cfg(test)]
mod tests;
