//! Sends each request to the node's port where it belongs.

use std::sync::Arc;

use http::{Request, Response, Version, header::CONTENT_LENGTH};
use hyper::body::Incoming;
use tonic::body::Body;

use super::{
    access::Access,
    activity::Activity,
    admission::Caller,
    client::Client,
    dialect::{Dialect, grpc, http as plain},
    head,
    invoker::Invoker,
    quota::{Resource, head_bytes},
    services::Services,
    upload::Upload,
};
use crate::common::{
    call::{Call, CallId},
    error::CallError,
};

pub(super) struct Router {
    access: Access,
    invoker: Arc<Invoker>,
    services: Services,
}

enum Received {
    Answered(Box<Response<Body>>),
    Call(Box<Call>, Dialect),
}

impl Router {
    pub(super) fn new(access: Access, invoker: Arc<Invoker>, services: Services) -> Self {
        Self {
            access,
            invoker,
            services,
        }
    }

    pub(super) fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        client: Arc<Client>,
        activity: Arc<Activity>,
    ) -> impl Future<Output = Response<Body>> {
        let invoker = self.invoker.clone();
        // Boxed, so that all that it takes to read a call is freed before the call waits.
        let receiving = Box::pin(async move { self.receive(request, &client, &activity).await });
        async move {
            match receiving.await {
                Received::Answered(response) => *response,
                Received::Call(call, dialect) => invoker.invoke(call, dialect).await,
            }
        }
    }

    async fn receive(
        &self,
        request: Request<Incoming>,
        client: &Arc<Client>,
        activity: &Activity,
    ) -> Received {
        let answered = |response| Received::Answered(Box::new(response));
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        let hold = activity.hold(
            Resource::Inbound,
            head_bytes(request.headers()) + target.len(),
        );
        let is_over = hold.is_excessive() || activity.has_too_much_unread();
        let request = Upload::wrap(request, hold);
        if is_over {
            return answered(over_quota(&request));
        }

        let id = CallId::new();
        let refuse = |dialect, error| answered(self.invoker.failure(id, dialect, &error));
        if let Err(error) = head::check(&request) {
            return refuse(Dialect::guess(request.headers()), error);
        }
        let by_host = self.access.function_at(request.uri(), request.headers());
        let dialect = match by_host {
            Some(_) => Ok(Some(Dialect::Http)),
            None => Dialect::at(request.uri().path(), request.headers()),
        };
        let dialect = match dialect {
            Ok(Some(dialect)) => dialect,
            Ok(None) => return answered(Box::pin(self.services.respond(request, client)).await),
            Err(error) => return refuse(Dialect::Http, error),
        };
        let caller = Caller {
            client,
            function: None,
        };
        match self
            .invoker
            .read(id, dialect, request, by_host, caller)
            .await
        {
            Ok(call) => Received::Call(call, dialect),
            Err(error) => refuse(dialect, error),
        }
    }
}

fn over_quota(request: &Request<Upload>) -> Response<Body> {
    if grpc::is_grpc(request.headers()) {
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
