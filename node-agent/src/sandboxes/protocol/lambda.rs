//! AWS Lambda's Runtime API. The function is the client, and each sandbox has its own server.

mod api;

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use corelane_model::Revision;
use corelane_sandbox::{Image, Sandbox};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use tokio_util::task::AbortOnDropHandle;

use self::api::{Api, Posted};
use super::{
    conventions::{deadline_unix_millis, variable},
    fault::Fault,
    function_error::FunctionError,
};
use crate::{
    common::{
        call::{Call, Head},
        error::StartFailure,
    },
    observe::traces::xray_header,
};

pub(super) const PORT: u16 = 9001;
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const RESPONSE_MODE: &str = "lambda-runtime-function-response-mode";
const DEFAULT_REGION: &str = "us-east-1";

pub(super) fn environment(revision: &Revision, image: &Image) -> Vec<(&'static str, String)> {
    let memory_mib = revision.memory >> 20;
    let unless_set = |name, default: &str| {
        let value = variable(revision, image, name).unwrap_or(default);
        (name, value.to_owned())
    };
    let handler = revision.args.last().or(revision.command.last());
    let handler = handler.or(image.cmd().last());
    let mut env = vec![
        ("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{PORT}")),
        ("AWS_LAMBDA_FUNCTION_NAME", revision.name.clone()),
        ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST".to_owned()),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", memory_mib.to_string()),
        ("AWS_LAMBDA_INITIALIZATION_TYPE", "on-demand".to_owned()),
        (
            "AWS_LAMBDA_LOG_GROUP_NAME",
            format!("/aws/lambda/{}", revision.name),
        ),
        ("AWS_LAMBDA_LOG_STREAM_NAME", revision.id.clone()),
        unless_set("AWS_REGION", region(revision, image)),
        unless_set("AWS_DEFAULT_REGION", region(revision, image)),
        unless_set("LAMBDA_TASK_ROOT", "/var/task"),
    ];
    env.extend(handler.map(|handler| unless_set("_HANDLER", handler)));
    env
}

fn region<'a>(revision: &'a Revision, image: &'a Image) -> &'a str {
    let set = |name| variable(revision, image, name);
    let region = set("AWS_REGION").or(set("AWS_DEFAULT_REGION"));
    region.unwrap_or(DEFAULT_REGION)
}

pub(crate) struct RuntimeApi {
    api: Arc<Api>,
    sandbox: Arc<Sandbox>,
    arn: String,
    _server: AbortOnDropHandle<()>,
}

impl RuntimeApi {
    pub(super) async fn await_init(
        sandbox: &Arc<Sandbox>,
        revision: &Revision,
        image: &Image,
    ) -> Result<Self, StartFailure> {
        let (api, initialised) = Api::new();
        let server = sandbox
            .take_listener(PORT)
            .map(|listener| api.clone().serve(listener));
        let server = AbortOnDropHandle::new(tokio::spawn(async move {
            futures::future::OptionFuture::from(server).await;
        }));
        if let Ok(Err(explanation)) = initialised.await {
            let cause = "its runtime reported an init error".to_owned();
            return Err(StartFailure::of_init(cause, &explanation));
        }
        let (namespace, name) = (&revision.namespace, &revision.name);
        Ok(Self {
            api,
            sandbox: sandbox.clone(),
            arn: format!(
                "arn:aws:lambda:{}:{namespace}:function:{name}",
                region(revision, image)
            ),
            _server: server,
        })
    }

    pub(super) async fn send(
        &self,
        call: Box<Call>,
        timeout: Duration,
    ) -> Result<(Head, ReplyBody), Fault> {
        let id = call.id.to_string();
        let answer = self
            .api
            .offer(id.clone(), self.invocation(&call, id, timeout));
        let posted = tokio::select! {
            biased;
            Ok(posted) = answer => posted,
            _ = self.sandbox.exited() => return Err(if self.api.withdraw() {
                Fault::Unsent(call)
            } else {
                Fault::Broken("its runtime exited".to_owned())
            }),
        };
        let head = match posted.is_error {
            true => FunctionError::head(),
            false => {
                let content_type = posted.request.headers().get(CONTENT_TYPE).cloned();
                Head {
                    status: StatusCode::OK,
                    headers: HeaderMap::from_iter([(CONTENT_TYPE, content_type.unwrap_or(JSON))]),
                }
            }
        };
        let mut body = ReplyBody {
            is_stream: posted.request.headers().contains_key(RESPONSE_MODE),
            posted: Some(Box::new(posted)),
            first: None,
            api: self.api.clone(),
            sandbox: self.sandbox.clone(),
        };
        // A stream that fails before its first byte must not have been announced as a success.
        body.first = body.next().await.transpose();
        Ok((head, body))
    }

    pub(super) fn unfinished(&self) -> Option<impl Future<Output = ()> + use<>> {
        (!self.api.has_asked()).then(|| invocation_end(self.api.clone(), self.sandbox.clone()))
    }

    /// The answer to `/invocation/next`.
    fn invocation(&self, call: &Call, id: String, timeout: Duration) -> Response<Full<Bytes>> {
        let sent = |name| call.request.headers().get(name).map(HeaderValue::as_bytes);
        let context = sent("x-amz-client-context").and_then(client_context);
        let fresh_trace = || format!("Root=1-{}-{};Sampled=0", &id[..8], &id[8..]);
        let trace = match sent("x-amzn-trace-id") {
            Some(own) => own.to_vec(),
            None => (xray_header(call.request.headers()).unwrap_or_else(fresh_trace)).into(),
        };
        let deadline = deadline_unix_millis(timeout).to_string();
        let headers = [
            // Runtimes parse the event only under exactly this type.
            ("content-type", Some("application/json".into())),
            ("lambda-runtime-aws-request-id", Some(id.into())),
            ("lambda-runtime-deadline-ms", Some(deadline.into())),
            (
                "lambda-runtime-invoked-function-arn",
                Some(self.arn.clone().into()),
            ),
            ("lambda-runtime-trace-id", Some(trace)),
            ("lambda-runtime-client-context", context),
        ];
        let event = Some(call.payload()).filter(|payload| !payload.is_empty());
        let mut response = Response::new(Full::new(event.unwrap_or(Bytes::from_static(b"{}"))));
        for (name, value) in headers {
            if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }
}

/// Its JSON goes into a header, and so onto one line.
fn client_context(encoded: &[u8]) -> Option<Vec<u8>> {
    let mut json = BASE64_STANDARD.decode(encoded).ok()?;
    json.retain(|byte| !matches!(byte, b'\r' | b'\n'));
    Some(json)
}

pub struct ReplyBody {
    /// `None` once it has ended, which lets the runtime have its 202.
    posted: Option<Box<Posted>>,
    is_stream: bool,
    /// What was read ahead.
    first: Option<Result<Bytes, Fault>>,
    api: Arc<Api>,
    sandbox: Arc<Sandbox>,
}

impl ReplyBody {
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        if let Some(first) = self.first.take() {
            return first.map(Some);
        }
        while let Some(posted) = &mut self.posted {
            let Some(frame) = posted.request.body_mut().frame().await.transpose()? else {
                self.posted = None;
                break;
            };
            if let Some(error) = frame.trailers_ref().and_then(FunctionError::from_trailers) {
                return Err(Fault::Reported(error));
            }
            if let Ok(data) = frame.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// As on AWS, a stream goes on without its caller, and an invocation lasts until the runtime
    /// asks for the next. A whole reply is not held up for a runtime that has always done so at once.
    pub(super) fn close(mut self) -> Option<impl Future<Output = ()>> {
        let is_over = self.posted.is_none() && !self.is_stream && self.api.is_prompt();
        (!is_over).then_some(async move {
            while let Ok(Some(_)) = self.next().await {}
            self.posted = None;
            invocation_end(self.api, self.sandbox).await;
        })
    }
}

async fn invocation_end(api: Arc<Api>, sandbox: Arc<Sandbox>) {
    tokio::select! {
        biased;
        () = api.asked_for_next() => {}
        _ = sandbox.exited() => {}
    }
}
