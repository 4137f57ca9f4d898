//! Follows the requests on an HTTP/1 connection, to escape their targets before hyper parses them.
//!
//! hyper alone decides how a body is framed: we stop at the end of each head until it has said.
//! So no byte of a body is ever taken for a target.

#[cfg(test)]
mod fuzz;

use std::{collections::VecDeque, io::BufRead};

use tokio::io::ReadBuf;

use crate::ingress::target::Part;

/// What the buffer keeps from one request to the next.
const KEPT_BYTES: usize = 8 << 10;
/// No HTTP/1 request begins so.
const HTTP2_START: &[u8] = b"PRI ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// The connection has begun with this much of `HTTP2_START`.
    Start(usize),
    Method,
    Target(Part),
    Headers {
        is_blank: bool,
    },
    /// Nothing passes until `begin_body`.
    HeadEnd,
    Body(u64),
    ChunkSize(u64),
    ChunkExtension(u64),
    /// With the line break that follows the data.
    Chunk(u64),
    Trailers {
        is_blank: bool,
    },
    /// Nothing passes until `begin_next`.
    End,
    /// It is HTTP/2, or we have lost track, so everything passes.
    Unknown,
}

pub(super) struct Requests {
    position: Position,
    /// Read from the caller, and not yet passed on.
    held: VecDeque<u8>,
}

impl Requests {
    pub(super) fn new() -> Self {
        Self {
            position: Position::Start(0),
            held: VecDeque::new(),
        }
    }

    pub(super) fn position(&self) -> Position {
        self.position
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// `None` is a chunked one.
    pub(super) fn begin_body(&mut self, length: Option<u64>) {
        self.position = match (self.position, length) {
            (Position::HeadEnd, Some(0)) => Position::End,
            (Position::HeadEnd, Some(length)) => Position::Body(length),
            (Position::HeadEnd, None) => Position::ChunkSize(0),
            _ => Position::Unknown,
        };
    }

    pub(super) fn begin_next(&mut self) {
        self.position = Position::Method;
    }

    pub(super) fn give_up(&mut self) {
        self.position = Position::Unknown;
    }

    /// Says how many of these may pass as they are, and holds the rest. It must hold none yet.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> usize {
        let passed = self.position.advance(bytes);
        self.held.extend(&bytes[passed..]);
        passed
    }

    /// Passes on what it can of the bytes that it holds.
    pub(super) fn release(&mut self, buffer: &mut ReadBuf<'_>) {
        while let Some(&next) = self.held.front() {
            if let Position::Target(part) = self.position
                && let Some(escape) = part.escape(next)
            {
                self.held.pop_front();
                escape.bytes().rev().for_each(|it| self.held.push_front(it));
            }
            let (front, _) = self.held.as_slices();
            let front = &front[..front.len().min(buffer.remaining())];
            let passed = self.position.advance(front);
            if passed == 0 {
                return;
            }
            buffer.put_slice(&front[..passed]);
            self.held.drain(..passed);
        }
        self.held.shrink_to(KEPT_BYTES);
    }
}

impl Position {
    /// Moves over as many bytes as may pass unchanged.
    fn advance(&mut self, bytes: &[u8]) -> usize {
        let mut passed = 0;
        while let Some(&byte) = bytes.get(passed) {
            let available = (bytes.len() - passed) as u64;
            let (count, next) = match *self {
                Self::Unknown => return bytes.len(),
                Self::HeadEnd | Self::End => break,
                Self::Target(part) if part.escape(byte).is_some() => break,
                Self::Body(left) if left > available => (available, Self::Body(left - available)),
                Self::Body(left) => (left, Self::End),
                Self::Chunk(left) if left > available => (available, Self::Chunk(left - available)),
                Self::Chunk(left) => (left, Self::ChunkSize(0)),
                Self::Headers { is_blank: false } => {
                    // It searches a word at a time, and counts the line break if there is one.
                    let line = (&bytes[passed..]).skip_until(b'\n').unwrap_or(1);
                    let is_blank = bytes[passed + line - 1] == b'\n';
                    (line as u64, Self::Headers { is_blank })
                }
                line => (1, line.after(byte)),
            };
            (*self, passed) = (next, passed + count as usize);
        }
        passed
    }

    /// It need be right only for what hyper accepts, since anything else ends the connection.
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Start(count), _) => match &HTTP2_START[count..] {
                [last] if *last == byte => Self::Unknown,
                [next, ..] if *next == byte => Self::Start(count + 1),
                _ => Self::Method.after(byte),
            },
            (Self::Method, b' ') => Self::Target(Part::Path),
            (Self::Target(_), b' ') => Self::Headers { is_blank: false },
            (Self::Target(part), _) => Self::Target(part.after(byte)),
            (_, b'\r') => self,
            (Self::Headers { is_blank: true }, b'\n') => Self::HeadEnd,
            (Self::Headers { .. }, _) => Self::Headers {
                is_blank: byte == b'\n',
            },
            (Self::Trailers { is_blank: true }, b'\n') => Self::End,
            (Self::Trailers { .. }, _) => Self::Trailers {
                is_blank: byte == b'\n',
            },
            (Self::ChunkSize(size) | Self::ChunkExtension(size), b'\n') => match size {
                0 => Self::Trailers { is_blank: true },
                _ => Self::Chunk(size.saturating_add(2)),
            },
            (Self::ChunkSize(size), _) => match char::from(byte).to_digit(16) {
                Some(digit) => Self::ChunkSize(size.saturating_mul(16) | u64::from(digit)),
                None => Self::ChunkExtension(size),
            },
            _ => self,
        }
    }
}
