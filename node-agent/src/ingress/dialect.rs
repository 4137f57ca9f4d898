//! The protocols that callers speak. Each has a file that reads a request into a [`Call`], and
//! writes its reply or its error. For a new one add a variant, and the compiler asks for the rest.

mod answer;
mod aws;
#[cfg(test)]
mod fuzz;
pub(super) mod grpc;
pub(super) mod http;
#[cfg(test)]
mod tests;

use ::http::{HeaderMap, Request, Response};
use tonic::body::Body;

pub(super) use self::answer::Answer;
use super::{admission::Admission, signature::Signature, upload::Upload};
use crate::common::{
    call::{Call, CallId},
    error::CallError,
};

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Http,
    /// AWS Lambda's `Invoke`.
    Aws,
    Grpc,
}

impl Dialect {
    /// The one whose calls go to this path, if any.
    pub(super) fn at(path: &str, headers: &HeaderMap) -> Result<Option<Self>, CallError> {
        Ok(match path {
            _ if path.starts_with(http::PREFIX) => Some(Self::Http),
            _ if path.starts_with(aws::PREFIX) => Some(Self::Aws),
            grpc::INVOKE | grpc::INVOKE_STREAM if grpc::is_grpc(headers) => Some(Self::Grpc),
            grpc::INVOKE | grpc::INVOKE_STREAM => return Err(grpc::wrong_content_type()),
            _ => None,
        })
    }

    /// The one in which to refuse a request whose path has not been looked at.
    pub(super) fn guess(headers: &HeaderMap) -> Self {
        match grpc::is_grpc(headers) {
            true => Self::Grpc,
            false => Self::Http,
        }
    }

    /// `by_host` is the function that the request's host names.
    pub(super) async fn read(
        self,
        request: Request<Upload>,
        by_host: Option<String>,
        admission: &mut Admission<'_>,
    ) -> Result<Box<Call>, CallError> {
        match self {
            Self::Http => http::read(request, by_host, admission).await,
            Self::Aws => aws::read(request, admission).await,
            Self::Grpc => grpc::read(request, admission).await,
        }
    }

    pub(super) fn reply(
        self,
        answer: Answer<'_>,
        signature: &Signature,
    ) -> Result<Response<Body>, CallError> {
        let id = answer.id;
        let response = match self {
            Self::Http => http::reply(answer)?,
            Self::Aws => aws::reply(answer)?,
            // Its message and trailers say what the headers would.
            Self::Grpc => return grpc::reply(answer, signature),
        };
        Ok(self.signed(response, id, signature))
    }

    pub(super) fn failure(
        self,
        error: &CallError,
        id: CallId,
        signature: &Signature,
    ) -> Response<Body> {
        let response = match self {
            Self::Http => http::failure(error),
            Self::Aws => aws::failure(error),
            Self::Grpc => grpc::status(error).into_http(),
        };
        self.signed(response, id, signature)
    }

    fn signed(
        self,
        mut response: Response<Body>,
        id: CallId,
        signature: &Signature,
    ) -> Response<Body> {
        match self {
            Self::Aws => _ = response.headers_mut().insert(aws::REQUEST_ID, id.into()),
            Self::Http | Self::Grpc => {}
        }
        signature.sign(response.headers_mut(), id);
        response
    }
}
