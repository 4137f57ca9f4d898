//! One call, over either protocol.

use std::sync::Arc;
use std::time::Duration;

use corelane_model::Reason;

use super::grpc::Grpc;
use super::http::Http;
use super::reply::{Failure, Reply};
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
                reason: Reason::Other("NoAnswer".into()),
                message: format!("no answer within --timeout of {:?}", self.timeout),
            })
        });
        reply.unwrap_or_else(|failure| Reply {
            failure: Some(failure),
            ..Reply::default()
        })
    }
}
