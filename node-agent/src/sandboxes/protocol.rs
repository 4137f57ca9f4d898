//! What function images speak: each protocol's environment, start-up and calls.
//!
//! Each has a file. For a new one add a variant to [`Protocol`], and the compiler asks for the
//! rest: no match on it here has a wildcard.

mod connection;
mod conventions;
mod fault;
mod framing;
mod function_error;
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

pub use self::fault::Fault;
use crate::common::{
    call::{Call, Head},
    error::{StartError, StartFailure},
    outbound,
    sockets::listening_ports,
};

/// Nearly every invocation ends this soon after its reply. Its caller waits for that, or a next
/// call would find the sandbox busy and start another.
pub(crate) const END_GRACE: Duration = Duration::from_millis(10);

/// The way into one started sandbox.
pub(crate) enum Endpoint {
    Http(Arc<http::Server>),
    Lambda(lambda::RuntimeApi),
    OpenWhisk(Arc<http::Server>),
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

/// The ports inside the sandbox on which the function expects to find us.
pub(crate) fn our_ports(revision: &Revision) -> Vec<u16> {
    match revision.protocol {
        Protocol::Lambda => vec![outbound::PORT, lambda::PORT],
        Protocol::Http | Protocol::OpenWhisk(_) => vec![outbound::PORT],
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
    match revision.protocol {
        Protocol::OpenWhisk(_) => Some(openwhisk::END_OF_ACTIVATION),
        Protocol::Http | Protocol::Lambda => None,
    }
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
                Self::Lambda(lambda::RuntimeApi::await_init(sandbox, revision, image).await?)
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
        match self {
            Self::OpenWhisk(_) => openwhisk::is_runtime_failure(head),
            Self::Http(_) | Self::Lambda(_) => false,
        }
    }
}

impl ReplyBody {
    /// Whether its declared length has come. A caller may then rightly leave without a word.
    pub(crate) fn is_whole(&self) -> bool {
        match self {
            Self::Http(body) => body.is_whole(),
            Self::Lambda(_) => false,
        }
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

/// For a sandbox that is not ready in time.
pub(crate) async fn wrong_port(pid: u32, revision: &Revision) -> Option<String> {
    match revision.protocol {
        Protocol::Http | Protocol::OpenWhisk(_) => {}
        Protocol::Lambda => return None,
    }
    let ours = our_ports(revision);
    let reading = tokio::task::spawn_blocking(move || listening_ports(pid));
    let mut ports = reading.await.ok()?;
    ports.retain(|it| !ours.contains(it));
    if ports.contains(&PORT) {
        return None;
    }
    let port = ports.first()?;
    Some(format!("it listens on port {port}, and not on {PORT}"))
}
