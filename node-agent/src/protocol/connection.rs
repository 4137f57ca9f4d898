//! One HTTP/1.1 connection to a function.

use std::{
    future::poll_fn,
    io,
    os::fd::{AsRawFd, RawFd},
    pin::{Pin, pin},
};

use bytes::Bytes;
use corelane_crds::PORT;
use corelane_sandbox::Sandbox;
use http::Response;
use http_body_util::Full;
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use nix::{
    errno::Errno,
    sys::socket::{MsgFlags, recv},
};
use tokio::net::TcpStream;

use crate::call::FunctionRequest;

type Io = http1::Connection<TokioIo<TcpStream>, Full<Bytes>>;

/// The calling task drives it, which saves two task switches a call.
pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    io: Option<Io>,
    /// Open as long as `io` is.
    socket: RawFd,
}

pub(super) enum SendError {
    Unsent(Box<FunctionRequest>),
    Broken(hyper::Error),
}

impl Connection {
    pub(super) async fn open(sandbox: &Sandbox) -> io::Result<Box<Self>> {
        let stream = TokioIo::new(sandbox.connect(PORT).await?);
        let socket = stream.inner().as_raw_fd();
        let (sender, io) = http1::handshake(stream).await.map_err(io::Error::other)?;
        let io = Some(io);
        Ok(Box::new(Self { sender, io, socket }))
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
            None => SendError::Broken(error.into_error()),
        })
    }

    /// Moves the connection's bytes until `work`, which depends on them, is done.
    pub(super) async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        drive(&mut self.io, work).await
    }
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
