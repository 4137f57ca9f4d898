use std::error::Error;
use std::iter::repeat_n;

use corelane_proto::invoker_client::InvokerClient;
use corelane_proto::{InvokeRequest, header};
use parking_lot::Mutex;
use tonic::Status;

use super::reply::{Failure, Reply};
use super::requests::Request;
use crate::client::Channel;

/// Servers commonly allow 100 or more. Calls past their limit would wait here, in arrival order,
/// where the node's strategy never sees them.
const CALLS_PER_CONNECTION: usize = 64;

pub(super) struct Grpc {
    first: Channel,
    /// Each connection, once for every further call that it may carry.
    free: Mutex<Vec<Channel>>,
}

impl Grpc {
    pub(super) fn new(first: Channel) -> Self {
        let free = Mutex::new(vec![first.clone(); CALLS_PER_CONNECTION]);
        Self { first, free }
    }

    pub(super) async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let channel = self.take_channel();
        let mut client = InvokerClient::new(channel.clone()).max_decoding_message_size(usize::MAX);
        let response = client.invoke(InvokeRequest {
            function: request.function,
            path: request.route.to_string(),
            payload: request.payload,
            ..InvokeRequest::default()
        });
        let response = response.await;
        self.free.lock().push(channel);

        let response = response.map_err(to_failure)?.into_inner();
        Ok(Reply {
            failure: Failure::of_status(response.status, &response.payload),
            node: Some(response.node),
            core: response.core,
            cold: response.cold,
            run: response
                .timings
                .map(|timings| timings.run_micros + timings.paused_micros),
        })
    }

    fn take_channel(&self) -> Channel {
        let mut free = self.free.lock();
        free.pop().unwrap_or_else(|| {
            let channel = self.first.another();
            free.extend(repeat_n(channel.clone(), CALLS_PER_CONNECTION - 1));
            channel
        })
    }
}

fn to_failure(status: Status) -> Failure {
    // Only a status that the client made up has a source.
    if status.source().is_some() {
        return Failure::of_connection(status);
    }
    let reason = status.metadata().get(header::ERROR);
    let reason = reason.and_then(|reason| reason.to_str().ok());
    Failure {
        reason: reason.unwrap_or(&format!("{:?}", status.code())).into(),
        message: status.message().to_owned(),
    }
}
