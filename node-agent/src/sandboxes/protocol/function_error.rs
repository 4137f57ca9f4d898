//! The error that a Lambda handler throws, as its caller gets it.

#[cfg(test)]
mod fuzz;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use serde_json::json;

use crate::common::{call::Head, error::CallError, headers::names::FUNCTION_ERROR};

const TYPE: &str = "lambda-runtime-function-error-type";
const BODY: &str = "lambda-runtime-function-error-body";
/// The text must fit a gRPC status, of which clients take 8 KiB.
const MAX_QUOTED_BYTES: usize = 1024;

/// Its JSON.
pub struct FunctionError(Bytes);

impl FunctionError {
    pub(super) fn from_trailers(trailers: &HeaderMap) -> Option<Self> {
        let get = |name| trailers.get(name).filter(|value| !value.is_empty());
        let body = get(BODY).and_then(|body| BASE64_STANDARD.decode(body).ok());
        let only_type = || {
            let kind = String::from_utf8_lossy(get(TYPE)?.as_bytes());
            Some(json!({"errorType": kind}).to_string().into_bytes())
        };
        Some(Self(body.or_else(only_type)?.into()))
    }

    pub(super) fn head() -> Head {
        let headers = [
            (CONTENT_TYPE, "application/json"),
            (FUNCTION_ERROR, "Unhandled"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        Head {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            headers: HeaderMap::from_iter(headers),
        }
    }

    /// For a caller that has had none of the stream.
    pub(crate) fn into_reply(self) -> (Head, Bytes) {
        (Self::head(), self.0)
    }
}

/// For a caller that has had some of it.
impl From<FunctionError> for CallError {
    fn from(FunctionError(json): FunctionError) -> Self {
        let quoted = String::from_utf8_lossy(&json[..json.len().min(MAX_QUOTED_BYTES)]);
        let quoted = corelane_model::text::printable(&quoted);
        Self::BadReply(format!("its stream ended in the error {quoted}"))
    }
}
