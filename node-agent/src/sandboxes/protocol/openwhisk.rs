//! OpenWhisk's action interface: `/init` once, then `/run` for each call.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use corelane_model::{Action, Revision};
use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::Full;
use serde_json::{json, value::RawValue};

use super::{
    connection::SendError,
    conventions::deadline_unix_millis,
    fault::Fault,
    http::{ReplyBody, Server},
};
use crate::common::{
    call::{Call, FunctionRequest, Head, namespace_of},
    error::{CallError, StartFailure},
    headers::trace::TRACE_PARENT,
    outbound,
};

pub(super) const END_OF_ACTIVATION: &str = "XXX_THE_END_OF_A_WHISK_ACTIVATION_XXX";
const VERSION: &str = "0.0.1";

/// Node.js's runtime refuses a second `/run` at a time without the extra variable.
pub(super) fn environment(revision: &Revision) -> Vec<(&'static str, String)> {
    let mut variables = super::http::environment(revision);
    if revision.concurrency > 1 {
        variables.push(("__OW_ALLOW_CONCURRENT", "true".to_owned()));
    }
    variables
}

pub(super) async fn init(
    server: &Arc<Server>,
    revision: &Revision,
    action: &Action,
) -> Result<(), StartFailure> {
    let (code, binary) = match str::from_utf8(&action.code) {
        Ok(text) if !text.contains('\0') => (text.to_owned(), false),
        _ => (BASE64_STANDARD.encode(&action.code), true),
    };
    // Some runtimes give an action no other variables than these.
    let mut env = revision.env.clone();
    let full_name = format!("/{}/{}", revision.namespace, revision.name);
    let promised = [
        ("__OW_NAMESPACE", revision.namespace.clone()),
        ("__OW_ACTION_NAME", full_name),
        ("__OW_ACTION_VERSION", VERSION.to_owned()),
        outbound::url_variable(),
    ];
    env.extend(promised.map(|(name, value)| (name.to_owned(), value)));
    let body = json!({"value": {
        "name": revision.name,
        "main": action.main,
        "code": code,
        "binary": binary,
        "env": env,
    }});
    let Ok((head, mut body)) = server.exchange(post("/init", body.to_string())).await else {
        return Err(StartFailure::of_init("/init got no answer".to_owned(), &[]));
    };
    let mut explanation = Vec::new();
    while let Ok(Some(chunk)) = body.next().await {
        if explanation.len() < StartFailure::MAX_EXPLANATION_BYTES {
            explanation.extend_from_slice(&chunk);
        }
    }
    if head.status == StatusCode::OK {
        return Ok(());
    }
    let cause = format!("/init answered {}", head.status);
    Err(StartFailure::of_init(cause, &explanation))
}

pub(super) async fn run(
    server: &Arc<Server>,
    call: Box<Call>,
    timeout: Duration,
) -> Result<(Head, ReplyBody), Fault> {
    let payload = call.payload();
    let value = parameters(&payload).map_err(Fault::Unfit)?;
    let namespace = namespace_of(&call.function);
    let sent = |name| (call.request.headers().get(name)).and_then(|it| it.to_str().ok());
    let context = json!({
        "namespace": namespace,
        "action_name": format!("/{}", call.function),
        "action_version": VERSION,
        "activation_id": call.id.to_string(),
        "transaction_id": call.id.to_string(),
        "deadline": deadline_unix_millis(timeout).to_string(),
        // Always there, or a runtime would keep the last call's in its variables.
        "traceparent": sent(TRACE_PARENT).unwrap_or_default(),
    });
    // Spliced in as it came, so that no number is rounded and no key is reordered.
    let body = format!(r#"{{"value":{value},{}"#, &context.to_string()[1..]);
    match server.exchange(post("/run", body)).await {
        Ok(reply) => Ok(reply),
        Err(SendError::Unsent(_)) => Err(Fault::Unsent(call)),
        Err(SendError::Failed(fault)) => Err(fault),
    }
}

/// An action's own `error` comes with 200. After any other status OpenWhisk removes the
/// container, so its runtimes make no effort to recover.
pub(super) fn is_runtime_failure(head: &Head) -> bool {
    head.status != StatusCode::OK
}

fn parameters(payload: &[u8]) -> Result<&str, CallError> {
    if payload.is_empty() {
        return Ok("{}");
    }
    let cause = match serde_json::from_slice::<&RawValue>(payload).map(RawValue::get) {
        Ok(json) if json.starts_with(['{', '[']) => return Ok(json),
        Ok(_) => String::new(),
        Err(error) => format!(": {error}"),
    };
    Err(CallError::Malformed(format!(
        "an OpenWhisk action takes a JSON object or array{cause}"
    )))
}

fn post(path: &'static str, json: String) -> FunctionRequest {
    let length = json.len();
    let mut request = Request::new(Full::new(Bytes::from(json)));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = Uri::from_static(path);
    request.headers_mut().extend([
        (header::HOST, HeaderValue::from_static("localhost")),
        (
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        ),
        (header::CONTENT_LENGTH, length.into()),
    ]);
    request
}

#[cfg(test)]
mod fuzz;
