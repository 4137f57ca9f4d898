//! What function images speak: each protocol's environment, start-up and calls.

mod connection;
mod framing;
mod http;
mod lambda;
mod openwhisk;
mod readiness;
mod socket;
mod watchdog;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use corelane_model::{PORT, Protocol, Revision};
use corelane_sandbox::{Image, Sandbox};
use futures::{FutureExt, future::BoxFuture};

pub(crate) use self::lambda::{FUNCTION_ERROR, FunctionError};
use crate::common::{
    call::{Call, Head},
    error::{CallError, StartError, StartFailure},
    outbound,
    sockets::listening_ports,
};

/// Nearly every invocation ends this soon after its reply. Its caller waits for that, or a next
/// call would find the sandbox busy and start another.
pub(crate) const END_GRACE: Duration = Duration::from_millis(10);

/// The way into one started sandbox.
pub(crate) enum Endpoint {
    Http(Arc<http::Server>),
    Lambda(lambda::Runtime),
    OpenWhisk(Arc<http::Server>),
}

/// Why a call got no whole reply.
pub enum Fault {
    /// None of the request was written, so it may go to another sandbox.
    Unsent(Box<Call>),
    /// The request does not suit the protocol. The sandbox never saw it.
    Unfit(CallError),
    /// The function broke off, for a reason that has yet to be found.
    Broken(String),
    /// The function reported an error in place of the rest of its reply.
    Reported(FunctionError),
    /// We are ending the call.
    Aborted(CallError),
}

pub enum ReplyBody {
    Http(http::ReplyBody),
    Lambda(lambda::ReplyBody),
}

/// The function's own variables, with those that its protocol promises.
pub(crate) fn environment(revision: &Revision, image: &Image) -> BTreeMap<String, String> {
    let mut promised = match revision.protocol {
        Protocol::Http => [
            http::environment(revision),
            watchdog::environment(revision, image),
        ]
        .concat(),
        Protocol::OpenWhisk(_) => openwhisk::environment(revision),
        Protocol::Lambda => lambda::environment(revision, image),
    };
    promised.push(outbound::url_variable());
    let mut env = revision.env.clone();
    env.extend(
        promised
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value)),
    );
    env
}

/// As the function's owner set it, in its spec or in its image.
fn variable<'a>(revision: &'a Revision, image: &'a Image, name: &str) -> Option<&'a str> {
    let in_spec = revision.env.get(name).map(String::as_str);
    in_spec.or_else(|| image.variable(name))
}

/// The ports inside the sandbox on which the function expects to find us.
pub(crate) fn our_ports(revision: &Revision) -> Vec<u16> {
    match revision.protocol {
        Protocol::Lambda => vec![outbound::PORT, lambda::PORT],
        _ => vec![outbound::PORT],
    }
}

/// For a sandbox that is not ready within its `startupTimeout`.
pub(crate) fn too_slow(revision: &Revision) -> StartError {
    StartError::Timeout {
        signal: ready_signal(revision),
        limit: revision.startup_timeout,
    }
}

/// What a function does to show that it is ready, to complete "it did not ...".
pub(crate) fn ready_signal(revision: &Revision) -> &'static str {
    match revision.protocol {
        Protocol::Http if revision.readiness_path.is_some() => {
            "answer its readinessPath on $PORT with a status from 200 to 399"
        }
        Protocol::Http => "listen on $PORT",
        Protocol::Lambda => "ask the Runtime API for an invocation",
        Protocol::OpenWhisk(_) => "answer /init on port 8080",
    }
}

/// A marker that belongs to the protocol and not in the log.
pub(crate) fn log_marker(revision: &Revision) -> Option<&'static str> {
    matches!(revision.protocol, Protocol::OpenWhisk(_)).then_some(openwhisk::END_OF_ACTIVATION)
}

impl Endpoint {
    /// Waits until the function can take a call.
    pub(crate) async fn open(
        sandbox: &Arc<Sandbox>,
        revision: &Revision,
        image: &Image,
    ) -> Result<Self, StartFailure> {
        Ok(match &revision.protocol {
            Protocol::Http => {
                if let Some(port) = watchdog::upstream_port(revision, image) {
                    http::await_port(sandbox, port).await;
                }
                let server = http::Server::await_listening(sandbox).await;
                if let Some(path) = &revision.readiness_path {
                    readiness::await_ready(&server, path).await;
                }
                Self::Http(server)
            }
            Protocol::Lambda => {
                Self::Lambda(lambda::Runtime::await_init(sandbox, revision, image).await?)
            }
            Protocol::OpenWhisk(action) => {
                let server = http::Server::await_listening(sandbox).await;
                openwhisk::init(&server, revision, action).await?;
                Self::OpenWhisk(server)
            }
        })
    }

    /// `timeout` is only told to the function. The caller enforces it.
    pub(crate) async fn send(
        &self,
        call: Box<Call>,
        timeout: Duration,
    ) -> Result<(Head, ReplyBody), Fault> {
        let from_http = |(head, body)| (head, ReplyBody::Http(body));
        match self {
            Self::Http(server) => server.send(call).await.map(from_http),
            Self::OpenWhisk(server) => openwhisk::run(server, call, timeout).await.map(from_http),
            Self::Lambda(runtime) => {
                let (head, body) = runtime.send(call, timeout).await?;
                Ok((head, ReplyBody::Lambda(body)))
            }
        }
    }

    /// The end of an earlier invocation, if that was wrongly taken to end with its reply.
    pub(crate) fn unfinished(&self) -> Option<BoxFuture<'static, ()>> {
        match self {
            Self::Lambda(runtime) => runtime.unfinished().map(FutureExt::boxed),
            Self::Http(_) | Self::OpenWhisk(_) => None,
        }
    }

    /// Whether a sandbox that answered so can take no more calls.
    pub(crate) fn is_broken_after(&self, head: &Head) -> bool {
        matches!(self, Self::OpenWhisk(_)) && openwhisk::is_runtime_failure(head)
    }
}

impl ReplyBody {
    /// Whether its declared length has come. A caller may then rightly leave without a word.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self, Self::Http(body) if body.is_whole())
    }

    /// `None` only at the end of a whole reply. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        match self {
            Self::Http(body) => body.next().await,
            Self::Lambda(body) => body.next().await,
        }
    }

    /// Ends the reply, read or not. Gives what must yet happen before the sandbox is free, if
    /// anything: an invocation may outlast its reply.
    pub(crate) fn close(self) -> Option<BoxFuture<'static, ()>> {
        match self {
            Self::Http(body) => body.close().map(FutureExt::boxed),
            Self::Lambda(body) => body.close().map(FutureExt::boxed),
        }
    }
}

impl From<hyper::Error> for Fault {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Self::Broken(cause.to_string())
    }
}

/// When a call with this timeout must end, as both Lambda and OpenWhisk put it.
fn deadline_unix_millis(timeout: Duration) -> u128 {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    (now + timeout).as_millis()
}

/// For a sandbox that is not ready in time.
pub(crate) async fn wrong_port(pid: u32, revision: &Revision) -> Option<String> {
    let ours = our_ports(revision);
    let reading = tokio::task::spawn_blocking(move || listening_ports(pid));
    let mut ports = reading.await.ok()?;
    ports.retain(|it| !ours.contains(it));
    if ports.contains(&PORT) || matches!(revision.protocol, Protocol::Lambda) {
        return None;
    }
    let port = ports.first()?;
    Some(format!("it listens on port {port}, and not on {PORT}"))
}
