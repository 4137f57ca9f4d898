//! Counts the buffers of a connection on which nobody has been let in yet.
//!
//! TLS and HTTP keep an unfinished message in memory, and keep the room afterwards. So we count
//! the most that such a client has sent between two requests.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{
    activity::{Activity, UNADMITTED_ALLOWANCE},
    limits::{MAX_FRAME_BYTES, MAX_HEAD_BYTES},
    quota::{Hold, Resource},
};

const MOST_BUFFERED: usize = (MAX_FRAME_BYTES + MAX_HEAD_BYTES) as usize;

pub(super) struct Metered {
    stream: TcpStream,
    activity: Arc<Activity>,
    hold: Option<Hold>,
}

impl Metered {
    pub(super) fn new(stream: TcpStream, activity: Arc<Activity>) -> Self {
        Self {
            stream,
            hold: Some(activity.hold(Resource::Unadmitted, 0)),
            activity,
        }
    }

    fn count(&mut self, bytes: usize) -> io::Result<()> {
        let Some(hold) = &mut self.hold else {
            return Ok(());
        };
        let unfinished = self.activity.note_received(bytes).min(MOST_BUFFERED);
        let growth = unfinished.saturating_sub(UNADMITTED_ALLOWANCE + hold.amount());
        hold.add(growth);
        match growth > 0 && hold.is_excessive() {
            true => Err(io::Error::other(
                "unadmitted connections from its address hold too much",
            )),
            false => Ok(()),
        }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.hold.is_some() && self.activity.is_admitted() {
            self.hold = None;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let counted = self.count(buffer.filled().len() - before);
        // A read that fails must have read nothing.
        Poll::Ready(counted.inspect_err(|_| buffer.set_filled(before)))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
