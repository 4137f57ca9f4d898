//! Sends each request where it belongs, and answers a call in the dialect that it came in.

use std::sync::Arc;

use http::{Request, Response, Version, header::CONTENT_LENGTH};
use hyper::body::Incoming;
use tonic::body::Body;

use super::{
    Server,
    activity::Activity,
    client::Client,
    dialect::{
        aws,
        grpc::{self, is_grpc},
        http::{self as plain, split_target},
    },
    head,
    limits::{Resource, head_bytes},
    services::peers,
    upload::Upload,
};
use crate::{
    calls,
    common::{
        call::{Call, CallId, Delivery},
        error::CallError,
    },
};

#[derive(Clone, Copy)]
enum Dialect {
    Http,
    Aws,
    Grpc,
}

enum Intake {
    Answered(Box<Response<Body>>),
    Call(Box<Call>, Dialect),
}

impl Server {
    pub(super) fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        client: Arc<Client>,
        activity: Arc<Activity>,
    ) -> impl Future<Output = Response<Body>> {
        let server = self.clone();
        // Boxed, so that all that it takes to read a call is freed before the call waits.
        let intake = Box::pin(async move { server.take_in(request, &client, &activity).await });
        async move {
            let (call, dialect) = match intake.await {
                Intake::Answered(response) => return *response,
                Intake::Call(call, dialect) => (call, dialect),
            };
            let (id, delivery) = (call.id, call.delivery);
            let outcome = (calls::invoke(&self.node, call).await).and_then(|reply| match dialect {
                Dialect::Http => self.http_reply(reply, delivery),
                Dialect::Aws => self.aws_reply(reply),
                Dialect::Grpc => self.grpc_reply(reply, id),
            });
            self.conclude(id, dialect, outcome)
        }
    }

    async fn take_in(
        &self,
        request: Request<Incoming>,
        client: &Arc<Client>,
        activity: &Activity,
    ) -> Intake {
        let answered = |response| Intake::Answered(Box::new(response));
        let target = request.uri().path_and_query().cloned();
        let target = target.as_ref().map_or("/", |it| it.as_str());
        let bytes = head_bytes(request.headers()) + target.len();
        let hold = activity.quota.hold(Resource::Inbound, bytes);
        let is_over = hold.is_excessive() || activity.has_too_much_unread();
        let request = Upload::wrap(request, hold);
        if is_over {
            return answered(over_quota(&request));
        }

        let (id, is_grpc) = (CallId::new(), is_grpc(request.headers()));
        if let Err(error) = head::check(&request) {
            let dialect = if is_grpc {
                Dialect::Grpc
            } else {
                Dialect::Http
            };
            return answered(self.conclude(id, dialect, Err(error)));
        }
        let by_host = self.access.function_at(request.uri(), request.headers());
        let (call, dialect) = match request.uri().path() {
            path if by_host.is_some() || path.starts_with(plain::PREFIX) => {
                let (function, path) = match &by_host {
                    Some(function) => (function.as_str(), target.into()),
                    None => split_target(target),
                };
                let call = self.http_call(id, request, (function, &path), client);
                (call.await, Dialect::Http)
            }
            path if path.starts_with(aws::PREFIX) => {
                (self.aws_call(id, request, client).await, Dialect::Aws)
            }
            path @ (grpc::INVOKE | grpc::INVOKE_STREAM) if is_grpc => {
                let delivery = match path {
                    grpc::INVOKE => Delivery::Whole,
                    _ => Delivery::Streamed,
                };
                let call = self.grpc_call(id, request, client, delivery);
                (call.await, Dialect::Grpc)
            }
            grpc::INVOKE | grpc::INVOKE_STREAM => (Err(grpc::wrong_content_type()), Dialect::Http),
            path if is_grpc && path.starts_with(peers::PREFIX) => {
                return answered(Box::pin(self.peer_call(request, client)).await);
            }
            _ if is_grpc => return answered(Box::pin(self.services.call(request, client)).await),
            _ => return answered(Box::pin(self.page(request, client)).await),
        };
        match call {
            Ok(call) => Intake::Call(call, dialect),
            Err(error) => answered(self.conclude(id, dialect, Err(error))),
        }
    }

    fn conclude(
        &self,
        id: CallId,
        dialect: Dialect,
        outcome: Result<Response<Body>, CallError>,
    ) -> Response<Body> {
        let mut response = match (outcome, dialect) {
            // Its message and trailers say what the headers would.
            (Ok(response), Dialect::Grpc) => return response,
            (Ok(response), _) => response,
            (Err(error), Dialect::Http) => plain::failure(&error),
            (Err(error), Dialect::Aws) => aws::failure(&error),
            (Err(error), Dialect::Grpc) => grpc::status(&error).into_http(),
        };
        if matches!(dialect, Dialect::Aws) {
            response.headers_mut().insert(aws::REQUEST_ID, id.into());
        }
        self.sign(response.headers_mut(), id);
        response
    }
}

fn over_quota(request: &Request<Upload>) -> Response<Body> {
    if is_grpc(request.headers()) {
        return grpc::status(&CallError::OverQuota).into_http();
    }
    let mut response = plain::failure(&CallError::OverQuota);
    // A body would be one more thing for the caller to leave unread.
    if request.version() == Version::HTTP_2 {
        *response.body_mut() = Body::empty();
        response.headers_mut().insert(CONTENT_LENGTH, 0.into());
    }
    response
}
