//! A socket whose reply can still be read after a write has failed.
//!
//! A server may answer and close without reading the request's body (RFC 9112, section 9.6).
//! hyper gives up at the failed write, so we hide the failure and leave the verdict to the reads.

use std::{
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

pub(super) struct Socket {
    stream: TcpStream,
    /// Whether the last write had to wait for the function to read.
    is_blocked: Arc<AtomicBool>,
    /// The kernel reports a reset once. If a write took that, the reads would end as if in order.
    was_reset: bool,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, is_blocked: Arc<AtomicBool>) -> Self {
        Self {
            stream,
            is_blocked,
            was_reset: false,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if self.was_reset && buffer.filled().len() == before {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.is_blocked.store(written.is_pending(), Relaxed);
        Poll::Ready(ready!(written).or_else(|error| {
            match error.kind() {
                ErrorKind::ConnectionReset => self.was_reset = true,
                ErrorKind::BrokenPipe => {}
                _ => return Err(error),
            }
            Ok(slices.iter().map(|slice| slice.len()).sum())
        }))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
