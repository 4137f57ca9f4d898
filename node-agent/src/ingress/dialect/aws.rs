//! AWS Lambda's synchronous `Invoke` route, for its SDKs.
//!
//! SDKs retry a 429 or a 5xx by themselves. So, as on AWS, a call that may have run answers 200,
//! and a header tells of its failure.

use base64::{Engine, prelude::BASE64_STANDARD};
use corelane_proto::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use percent_encoding::percent_decode_str;
use serde_json::{json, value::RawValue};
use tonic::{Code, body::Body};

use super::{
    answer::Answer,
    http::{advise_retry, deadline},
};
use crate::{
    common::{
        call::{Call, Delivery},
        error::CallError,
        headers::{names::FUNCTION_ERROR, trace::inherit_trace},
        limits::MAX_PAYLOAD_BYTES,
    },
    ingress::{
        admission::Admission, request::function_request, response::json as json_response,
        upload::Upload,
    },
};

pub(super) const PREFIX: &str = "/2015-03-31/functions/";
pub(super) const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
/// The one credential that every SDK sends as it is.
const SESSION_TOKEN: &str = "x-amz-security-token";
const CLIENT_CONTEXT: &str = "x-amz-client-context";
const LATEST: &str = "$LATEST";
const UNHANDLED: HeaderValue = HeaderValue::from_static("Unhandled");

pub(super) async fn read(
    request: Request<Upload>,
    admission: &mut Admission<'_>,
) -> Result<Box<Call>, CallError> {
    let (mut head, upload) = request.into_parts();
    let deadline = deadline(&head.headers);
    let kind = head.headers.get("x-amz-invocation-type");
    if head.method != Method::POST || kind.is_some_and(|kind| kind != "RequestResponse") {
        return Err(only_invoke());
    }
    let function = function_name(head.uri.path(), head.uri.query())?;
    if let Some(token) = head.headers.remove(SESSION_TOKEN) {
        head.headers.entry(AUTHORIZATION).or_insert(token);
    }
    admission.admit(&head, function).await?;
    let deadline = deadline?;
    let payload = admission
        .receive(upload, MAX_PAYLOAD_BYTES, deadline)
        .await?;
    if !payload.is_empty() {
        parse_json(&payload, "the payload")?;
    }
    let headers = passed_on(&head.headers)?;
    let request = function_request(Method::POST, "/", headers, payload, admission.client())?;
    admission.finish(request, deadline, Delivery::Whole)
}

pub(super) fn reply(mut answer: Answer<'_>) -> Result<Response<Body>, CallError> {
    let status = std::mem::replace(&mut answer.reply.head.status, StatusCode::OK);
    let headers = &mut answer.reply.head.headers;
    // A 304's is that of a body which it does not have.
    headers.remove(header::CONTENT_LENGTH);
    headers.insert("x-amz-executed-version", HeaderValue::from_static(LATEST));
    if status >= StatusCode::BAD_REQUEST {
        headers.insert(FUNCTION_ERROR, UNHANDLED);
    }
    super::http::reply(answer)
}

fn only_invoke() -> CallError {
    invalid_parameter("of Lambda's API only Invoke is served, with the type RequestResponse")
}

fn invalid_parameter(cause: &str) -> CallError {
    CallError::Unsupported(
        cause.to_owned(),
        Code::Unimplemented,
        StatusCode::BAD_REQUEST,
    )
}

fn parse_json<'a>(text: &'a [u8], what: &str) -> Result<&'a RawValue, CallError> {
    serde_json::from_slice(text)
        .map_err(|error| CallError::Malformed(format!("{what} is not JSON: {error}")))
}

/// Runtimes get it decoded, in a header. So it must be an object, and on one line.
pub(super) fn client_context(sent: &[u8]) -> Result<HeaderValue, CallError> {
    let invalid = || CallError::malformed("the client context must be a JSON object in base64");
    let json = BASE64_STANDARD.decode(sent).map_err(|_| invalid())?;
    let json = parse_json(&json, "the client context")?.get();
    if !json.starts_with('{') {
        return Err(invalid());
    }
    let line = json.replace(['\r', '\n'], " ").replace('\x7f', "\\u007f");
    (BASE64_STANDARD.encode(line).try_into()).map_err(|_| invalid())
}

/// Takes `namespace/name`, a name in `default`, or an ARN with the namespace as its account.
pub(super) fn function_name(path: &str, query: Option<&str>) -> Result<String, CallError> {
    let name = path.strip_prefix(PREFIX);
    let name = name.and_then(|name| name.strip_suffix("/invocations"));
    let name = percent_decode_str(name.ok_or_else(only_invoke)?).decode_utf8_lossy();
    let parts: Vec<_> = name.split(':').collect();
    let (namespace, name, qualifiers) = match &parts[..] {
        [
            "arn",
            _,
            "lambda",
            _,
            namespace,
            "function",
            name,
            rest @ ..,
        ]
        | [namespace, "function", name, rest @ ..] => (*namespace, *name, rest),
        [name, rest @ ..] => {
            let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
            (namespace, name, rest)
        }
        [] => return Err(only_invoke()),
    };
    let query = percent_decode_str(query.unwrap_or_default()).decode_utf8_lossy();
    let in_query = query
        .split('&')
        .filter_map(|it| it.strip_prefix("Qualifier="));
    if qualifiers
        .iter()
        .copied()
        .chain(in_query)
        .any(|it| it != LATEST)
    {
        return Err(invalid_parameter(
            "there are no versions or aliases, only $LATEST",
        ));
    }
    Ok(format!("{namespace}/{name}"))
}

/// The rest, the caller's AWS signature among them, are not the function's business.
fn passed_on(sent: &HeaderMap) -> Result<HeaderMap, CallError> {
    let mut headers = HeaderMap::new();
    let json = HeaderValue::from_static("application/json");
    headers.insert(header::CONTENT_TYPE, json);
    if let Some(context) = sent.get(CLIENT_CONTEXT).filter(|it| !it.is_empty()) {
        headers.insert(CLIENT_CONTEXT, client_context(context.as_bytes())?);
    }
    inherit_trace(sent, &mut headers);
    Ok(headers)
}

pub(super) fn failure(error: &CallError) -> Response<Body> {
    let ((code, status), message) = (error.codes(), error.to_string());
    let mut headers = error.headers();
    let mut response = if error.may_have_started() {
        headers.insert(FUNCTION_ERROR, UNHANDLED);
        let kind = format!("Corelane.{}", error.reason());
        let body = json!({"errorType": kind, "errorMessage": message});
        json_response(StatusCode::OK, &body)
    } else {
        let exception = match status {
            _ if code == Code::Unimplemented => "InvalidParameterValueException",
            StatusCode::BAD_REQUEST => "InvalidRequestContentException",
            StatusCode::UNAUTHORIZED => "UnrecognizedClientException",
            StatusCode::FORBIDDEN => "AccessDeniedException",
            StatusCode::NOT_FOUND => "ResourceNotFoundException",
            StatusCode::PAYLOAD_TOO_LARGE => "RequestTooLargeException",
            StatusCode::TOO_MANY_REQUESTS => "TooManyRequestsException",
            _ => "ServiceException",
        };
        headers.insert("x-amzn-errortype", HeaderValue::from_static(exception));
        advise_retry(error, &mut headers);
        let kind = if status.is_client_error() {
            "User"
        } else {
            "Service"
        };
        // Lambda's model spells it so for these two, and typed SDKs read only that spelling.
        let field = match exception {
            "ResourceNotFoundException" | "ServiceException" => "Message",
            _ => "message",
        };
        json_response(status, &json!({"Type": kind, field: message}))
    };
    response.headers_mut().extend(headers);
    response
}
