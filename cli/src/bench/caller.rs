//! One call, over either protocol.

use std::sync::Arc;
use std::time::Duration;

use corelane_lab::Micros;

use super::grpc::Grpc;
use super::http::Http;
use super::requests::Request;
use crate::client::Destination;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

impl Protocol {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Grpc => "gRPC",
            Self::Http => "HTTP",
        }
    }
}

#[derive(Default)]
pub(super) struct Reply {
    pub(super) failure: Option<Failure>,
    pub(super) node: Option<String>,
    pub(super) core: Option<u32>,
    pub(super) cold: bool,
    /// How long the function had the call, running or paused.
    pub(super) run: Option<Micros>,
}

pub(super) struct Failure {
    /// What failures are counted by.
    pub(super) reason: String,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn of_status(status: u32, body: &[u8]) -> Option<Self> {
        (status >= 400).then(|| Self {
            reason: format!("Status{status}"),
            message: String::from_utf8_lossy(&body[..body.len().min(500)]).into_owned(),
        })
    }

    pub(super) fn of_connection(error: impl Into<anyhow::Error>) -> Self {
        Self {
            reason: "ConnectionFailed".to_owned(),
            message: error.into().root_cause().to_string(),
        }
    }
}

enum Transport {
    Grpc(Box<Grpc>),
    Http(Box<Http>),
}

#[derive(Clone)]
pub(super) struct Caller {
    transport: Arc<Transport>,
    timeout: Duration,
}

impl Caller {
    pub(super) async fn connect(
        destination: &Destination,
        protocol: Protocol,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        // An address that cannot be reached is an error, and not a run of failed calls.
        let channel = destination.channel().await?;
        let transport = match protocol {
            Protocol::Grpc => Transport::Grpc(Grpc::new(channel).into()),
            Protocol::Http => Transport::Http(Http::new(channel.http1()).into()),
        };
        let transport = Arc::new(transport);
        Ok(Self { transport, timeout })
    }

    /// Never retries.
    pub(super) async fn call(&self, request: Request) -> Reply {
        let reply = async {
            match &*self.transport {
                Transport::Grpc(grpc) => grpc.call(request).await,
                Transport::Http(http) => http.call(request).await,
            }
        };
        let reply = tokio::time::timeout(self.timeout, reply).await;
        let reply = reply.unwrap_or_else(|_| {
            Err(Failure {
                reason: "NoAnswer".to_owned(),
                message: format!("no answer within --timeout of {:?}", self.timeout),
            })
        });
        reply.unwrap_or_else(|failure| Reply {
            failure: Some(failure),
            ..Reply::default()
        })
    }
}
