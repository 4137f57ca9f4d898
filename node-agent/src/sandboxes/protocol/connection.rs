//! One HTTP/1.1 connection to a function.

use std::{
    future::poll_fn,
    io,
    os::fd::{AsRawFd, RawFd},
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
};

use bytes::Bytes;
use corelane_model::{PORT, format_bytes};
use corelane_sandbox::Sandbox;
use http::Response;
use http_body_util::Full;
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use nix::{
    errno::Errno,
    sys::socket::{MsgFlags, recv},
};

use super::{fault::Fault, socket::Socket};
use crate::common::{call::FunctionRequest, error::CallError};

const MAX_HEAD_LINES: usize = 1000;
const MAX_HEAD_BYTES: usize = 400 << 10;

type Io = http1::Connection<TokioIo<Socket>, Full<Bytes>>;

/// The calling task drives it, which saves two task switches a call.
pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    io: Option<Io>,
    /// Open as long as `io` is.
    socket: RawFd,
    is_blocked: Arc<AtomicBool>,
}

pub(super) enum SendError {
    Unsent(Box<FunctionRequest>),
    Failed(Fault),
}

impl Connection {
    pub(super) async fn open(sandbox: &Sandbox) -> io::Result<Box<Self>> {
        let stream = sandbox.connect(PORT).await?;
        let (socket, is_blocked) = (stream.as_raw_fd(), Arc::<AtomicBool>::default());
        let handshake = http1::Builder::new()
            .max_headers(MAX_HEAD_LINES)
            .max_header_size(MAX_HEAD_BYTES)
            // A proxy mends both (RFC 9112, sections 5.1 and 5.2).
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(Socket::new(stream, is_blocked.clone())));
        let (sender, io) = handshake.await.map_err(io::Error::other)?;
        Ok(Box::new(Self {
            sender,
            io: Some(io),
            socket,
            is_blocked,
        }))
    }

    /// Whether some of the request has yet to be written.
    pub(super) fn is_sending(&self) -> bool {
        self.is_open() && self.is_blocked.load(Relaxed)
    }

    /// Writes the rest of the request, unless the function closes first.
    pub(super) async fn finish_sending(&mut self) {
        poll_fn(|context| {
            self.io.take_if(|io| Pin::new(io).poll(context).is_ready());
            match self.is_sending() {
                true => Poll::Pending,
                false => Poll::Ready(()),
            }
        })
        .await;
    }

    pub(super) fn is_open(&self) -> bool {
        self.io.is_some()
    }

    /// Asks the kernel, which knows before our reactor does, if the function closed it or wrote on.
    pub(super) fn is_quiet(&self) -> bool {
        let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
        self.is_open() && recv(self.socket, &mut [0], flags) == Err(Errno::EAGAIN)
    }

    pub(super) async fn send(
        &mut self,
        request: FunctionRequest,
    ) -> Result<Response<Incoming>, SendError> {
        if !self.sender.is_ready() && drive(&mut self.io, self.sender.ready()).await.is_err() {
            return Err(SendError::Unsent(Box::new(request)));
        }
        let response = drive(&mut self.io, self.sender.try_send_request(request)).await;
        response.map_err(|mut error| match error.take_message() {
            Some(request) => SendError::Unsent(Box::new(request)),
            None => SendError::Failed(fault(error.into_error())),
        })
    }

    /// Moves the connection's bytes until `work`, which depends on them, is done.
    pub(super) async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        drive(&mut self.io, work).await
    }
}

fn fault(error: hyper::Error) -> Fault {
    if !error.is_parse_too_large() {
        return error.into();
    }
    let bytes = format_bytes(MAX_HEAD_BYTES as u64);
    Fault::Aborted(CallError::BadReply(format!(
        "its headers are over the limit of {MAX_HEAD_LINES} lines or {bytes}"
    )))
}

/// A failure of the connection shows in the outcome of `work`.
async fn drive<T>(io: &mut Option<Io>, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        io.take_if(|open| Pin::new(open).poll(context).is_ready());
        work.as_mut().poll(context)
    })
    .await
}
