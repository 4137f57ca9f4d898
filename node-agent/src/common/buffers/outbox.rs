//! The buffer between a function's reply and its caller.

use std::{collections::VecDeque, time::Duration};

use bytes::BytesMut;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::budget::Charge;
use crate::common::{
    call::{Piece, Pieces, Timings},
    error::CallError,
    limits::{MAX_PAYLOAD_BYTES, SMALL_BYTES},
};

/// What a function has produced and its caller has yet to take.
pub(crate) struct Outbox {
    blocks: VecDeque<BytesMut>,
    charge: Charge,
    caller: mpsc::Sender<Piece>,
    waiting_since: Instant,
    stall_timeout: Duration,
}

impl Outbox {
    /// `stall_timeout` is how long the caller may leave it unread.
    pub(crate) fn new(charge: Charge, stall_timeout: Duration) -> (Self, Pieces) {
        let (caller, pieces) = mpsc::channel(2);
        let outbox = Self {
            blocks: VecDeque::new(),
            charge,
            caller,
            waiting_since: Instant::now(),
            stall_timeout,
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
        self.charge.bytes() <= MAX_PAYLOAD_BYTES && self.charge.may_read_ahead()
    }

    pub(crate) fn is_excessive(&self) -> bool {
        self.charge.is_excessive()
    }

    /// Sends a block, if there is one, or waits for the caller to go. It is safe to cancel.
    pub(crate) async fn send_block(&mut self) -> Result<(), CallError> {
        if self.blocks.is_empty() {
            self.caller.closed().await;
            return Err(CallError::CallerGone);
        }
        let room = timeout_at(
            self.waiting_since + self.stall_timeout,
            self.caller.reserve(),
        )
        .await;
        let room = room.map_err(|_| CallError::CallerTooSlow)?;
        let room = room.map_err(|_| CallError::CallerGone)?;
        let block = self.blocks.pop_front().unwrap_or_default();
        self.charge.resize(self.charge.bytes() - block.len());
        room.send(Piece::Data(block.freeze()));
        self.waiting_since = Instant::now();
        Ok(())
    }

    /// Sends the rest, and then how the call ended.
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
            .send_timeout(Piece::End(end), self.stall_timeout)
            .await;
    }
}
