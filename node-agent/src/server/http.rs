//! Calls and probes over plain HTTP.

use std::{borrow::Cow, collections::BTreeMap};

use bytes::Bytes;
use corelane_crds::parse_duration;
use corelane_proto::header::{CORE, TIMEOUT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::time::Instant;
use tonic::body::Body;

use super::Server;
use crate::{
    call::{Call, MAX_PAYLOAD_BYTES, Reply, new_call_id},
    error::CallError,
};

pub(super) const PREFIX: &str = "/fn/";

impl Server {
    pub(super) async fn http_call(&self, request: Request<Incoming>) -> Response<Body> {
        let mut response = match self.run_http_call(request).await {
            Ok(reply) => success(reply),
            Err(error) => failure(&error),
        };
        self.sign(response.headers_mut(), new_call_id());
        response
    }

    async fn run_http_call(&self, request: Request<Incoming>) -> Result<Reply, CallError> {
        let (mut head, body) = request.into_parts();
        let deadline = deadline(&head.headers);
        let budget = || self.node.max_queued_bytes();
        let payload = (self.uploads.receive(body, MAX_PAYLOAD_BYTES, budget)).await?;
        // HTTP/2 carries the host in the URI.
        if let Some(Ok(host)) = head.uri.authority().map(|host| host.as_str().parse()) {
            head.headers.insert(header::HOST, host);
        }
        let target = head.uri.path_and_query().map_or("", |it| it.as_str());
        let (function, path) = split_target(target);
        let call = Call::new(function.into(), head.method, &path, head.headers, payload)?;
        self.node.invoke(call, deadline?).await
    }

    pub(super) fn http_page(&self, path: &str, is_local: bool) -> Response<Body> {
        match path {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match self.node.unready_reason() {
                None => text(StatusCode::OK, "ok"),
                Some(reason) => text(StatusCode::SERVICE_UNAVAILABLE, &reason),
            },
            "/statusz" if is_local => self.status_page(),
            _ => text(
                StatusCode::NOT_FOUND,
                "no such page: call a function at /fn/{namespace}/{name}",
            ),
        }
    }

    fn status_page(&self) -> Response<Body> {
        let functions: BTreeMap<_, _> = (self.node.functions().into_iter())
            .filter_map(|key| self.node.function_report(&key).map(|report| (key, report)))
            .collect();
        let status = serde_json::json!({
            "node": self.node.report(),
            "waitingCalls": self.node.waiting_calls(),
            "functions": functions,
        });
        page(StatusCode::OK, "application/json", format!("{status:#}\n"))
    }
}

/// Splits `/fn/{namespace}/{name}/{rest}` into the function and the path that it sees.
pub(super) fn split_target(target: &str) -> (&str, Cow<'_, str>) {
    let target = target.strip_prefix(PREFIX).unwrap_or(target);
    let query = target.find('?').unwrap_or(target.len());
    match target[..query].match_indices('/').nth(1) {
        Some((slash, _)) => (&target[..slash], target[slash..].into()),
        None => (&target[..query], format!("/{}", &target[query..]).into()),
    }
}

fn deadline(headers: &HeaderMap) -> Result<Option<Instant>, CallError> {
    let Some(value) = headers.get(TIMEOUT) else {
        return Ok(None);
    };
    let timeout = parse_duration(&String::from_utf8_lossy(value.as_bytes()))
        .map_err(|error| CallError::Malformed(format!("Corelane-Timeout: {error}")))?;
    Ok(Instant::now().checked_add(timeout))
}

fn success(reply: Reply) -> Response<Body> {
    let mut headers = reply.answer.headers;
    if let Ok(timings) = HeaderValue::try_from(reply.timings.to_string()) {
        headers.append("server-timing", timings);
    }
    if let Some(core) = reply.core {
        headers.insert(CORE, core.into());
    }
    let mut response = Response::new(Body::new(Full::new(reply.answer.payload)));
    *response.status_mut() = reply.answer.status;
    *response.headers_mut() = headers;
    response
}

fn failure(error: &CallError) -> Response<Body> {
    let mut response = text(error.codes().1, &error.to_string());
    let headers = response.headers_mut();
    headers.extend(error.headers());
    if let Some(delay) = error.retry_delay() {
        headers.insert(header::RETRY_AFTER, delay.as_secs().into());
    }
    response
}

fn text(status: StatusCode, line: &str) -> Response<Body> {
    page(status, "text/plain; charset=utf-8", format!("{line}\n"))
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
