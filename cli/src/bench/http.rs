use std::time::Instant;

use bytes::Bytes;
use corelane_lab::{Micros, micros};
use corelane_model::Reason;
use corelane_proto::header;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use super::reply::{Failure, Reply};
use super::requests::Request;
use crate::client::Connector;
use crate::workload::to_micros;

/// HTTP/1.1, on as many connections as there are calls at once.
pub(super) struct Http {
    client: Client<Connector, Full<Bytes>>,
    connector: Connector,
}

impl Http {
    pub(super) fn new(connector: Connector) -> Self {
        let client = Client::builder(TokioExecutor::new()).build(connector.clone());
        Self { client, connector }
    }

    pub(super) async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let (origin, function, route) = (&self.connector.origin, request.function, request.route);
        let uri = format!("{origin}fn/{function}{route}");
        let request = http::Request::post(uri).body(Full::new(request.payload));
        let mut request = request.map_err(Failure::of_connection)?;
        self.connector.show_token(request.headers_mut());
        let response = self.client.request(request);
        let (head, body) = response.await.map_err(Failure::of_connection)?.into_parts();
        let first_bytes = Instant::now();
        let body = body.collect().await.map_err(Failure::of_connection)?;
        // The timings of a streamed reply end at its first bytes.
        let streamed = to_micros(first_bytes.elapsed());

        let text = |name| head.headers.get(name)?.to_str().ok();
        let timing = |name| timing(&head.headers, name);
        let mut failure = Failure::of_status(head.status.as_u16().into(), &body.to_bytes());
        if let (Some(failure), Some(reason)) = (&mut failure, text(header::ERROR)) {
            failure.reason = reason.into();
        }
        // Such as a gateway's redirect to a login page.
        if head.status.is_redirection() && text(header::NODE).is_none() {
            failure = Some(Failure {
                reason: Reason::Other("Redirected".into()),
                message: format!("something other than a node answered {}", head.status),
            });
        }
        Ok(Reply {
            failure,
            node: text(header::NODE).map(str::to_owned),
            core: text(header::CORE).and_then(|core| core.parse().ok()),
            cold: timing("cold").is_some(),
            run: timing("run").map(|run| run + timing("paused").unwrap_or(0) + streamed),
        })
    }
}

/// One metric of the node's `Server-Timing`, which follows any that the function set.
fn timing(headers: &HeaderMap, name: &str) -> Option<Micros> {
    let mut values = headers.get_all("server-timing").iter().rev();
    let ours = values.find_map(|value| value.to_str().ok().filter(|it| it.contains("queue;")))?;
    let mut metrics = ours.split(',').map(str::trim);
    let millis = metrics.find_map(|metric| metric.strip_prefix(name)?.strip_prefix(";dur="))?;
    Some(micros(millis.parse::<f64>().ok()? / 1e3))
}

#[cfg(test)]
mod fuzz;
