//! An HTTP/1.1 connection to a function.

use std::{
    error::Error,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    time::{Duration, Instant},
};

use bytes::Bytes;
use corelane_crds::format_bytes;
use corelane_sandbox::Sandbox;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::{
    call::{Answer, FunctionRequest, MAX_PAYLOAD_BYTES},
    headers,
};

/// Every function listens here, in its own network namespace.
pub(crate) const PORT: u16 = 8080;
/// After longer, the function's own keep-alive timer may fire just as it thaws.
const MAX_IDLE: Duration = Duration::from_secs(1);

type Connection = http1::Connection<TokioIo<TcpStream>, Full<Bytes>>;

/// The calling task drives the connection itself, which saves two task switches a call.
pub(crate) struct Upstream {
    sender: SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    connection: Option<Connection>,
    last_used: Instant,
}

pub(crate) enum SendError {
    /// None of it was written, so it may be sent again.
    Unsent(Box<FunctionRequest>),
    Broken(String),
}

impl Upstream {
    pub(crate) async fn connect(sandbox: &Sandbox) -> io::Result<Box<Self>> {
        let stream = TokioIo::new(sandbox.connect(PORT).await?);
        let (sender, connection) = http1::handshake(stream).await.map_err(io::Error::other)?;
        Ok(Box::new(Self {
            sender,
            connection: Some(connection),
            last_used: Instant::now(),
        }))
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.connection.is_some() && self.last_used.elapsed() < MAX_IDLE
    }

    pub(crate) async fn send(&mut self, request: FunctionRequest) -> Result<Answer, SendError> {
        let connection = &mut self.connection;
        if drive(connection, self.sender.ready()).await.is_err() {
            return Err(SendError::Unsent(Box::new(request)));
        }
        let response = drive(connection, self.sender.try_send_request(request)).await;
        let response = response.map_err(|mut error| match error.take_message() {
            Some(request) => SendError::Unsent(Box::new(request)),
            None => broken(&error.into_error()),
        })?;
        let (mut head, body) = response.into_parts();
        if head.status.is_informational() {
            return Err(SendError::Broken("it tried to switch protocols".to_owned()));
        }
        let payload = drive(connection, Limited::new(body, MAX_PAYLOAD_BYTES).collect()).await;
        let payload = payload.map_err(|error| broken(&*error))?.to_bytes();
        headers::keep_end_to_end(&mut head.headers);
        self.last_used = Instant::now();
        Ok(Answer {
            status: head.status,
            headers: head.headers,
            payload,
        })
    }
}

/// A failure of the connection shows in the outcome of `work`.
async fn drive<T>(connection: &mut Option<Connection>, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        connection.take_if(|open| Pin::new(open).poll(context).is_ready());
        work.as_mut().poll(context)
    })
    .await
}

fn broken(error: &(dyn Error + 'static)) -> SendError {
    SendError::Broken(if error.is::<LengthLimitError>() {
        let limit = format_bytes(MAX_PAYLOAD_BYTES as u64);
        format!("its body is over the limit of {limit}")
    } else {
        error.source().unwrap_or(error).to_string()
    })
}
