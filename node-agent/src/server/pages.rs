//! The probes and the status page.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use serde_json::{Value, json};
use tonic::body::Body;

use super::{Peer, Server};

impl Server {
    pub(super) fn page(&self, path: &str, peer: &Peer) -> Response<Body> {
        match path {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match self.node.unready_reason() {
                None => text(StatusCode::OK, "ok"),
                Some(reason) => text(StatusCode::SERVICE_UNAVAILABLE, &reason),
            },
            "/statusz" if peer.is_local => json(StatusCode::OK, &self.status()),
            _ => text(
                StatusCode::NOT_FOUND,
                "no such page: call a function at /fn/{namespace}/{name}",
            ),
        }
    }

    fn status(&self) -> Value {
        let functions: BTreeMap<_, _> = (self.node.functions().into_iter())
            .filter_map(|key| self.node.function_report(&key).map(|report| (key, report)))
            .collect();
        json!({
            "node": self.node.report(),
            "waitingCalls": self.node.waiting_calls(),
            "functions": functions,
        })
    }
}

pub(super) fn text(status: StatusCode, line: &str) -> Response<Body> {
    page(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(super) fn json(status: StatusCode, value: &Value) -> Response<Body> {
    page(status, "application/json", format!("{value:#}\n"))
}

fn page(status: StatusCode, content_type: &'static str, body: String) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(Bytes::from(body))));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    let no_sniff = HeaderValue::from_static("nosniff");
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, no_sniff);
    response
}
