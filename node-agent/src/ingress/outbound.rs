//! `CORELANE_URL`: the port on one sandbox's loopback, through which it calls other functions.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use corelane_auth::accept;
use corelane_model::Revision;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1::Builder, service::service_fn};
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::body::Body;

use super::{
    admission::Caller,
    client::Client,
    dialect::{
        Dialect,
        http::{PREFIX, failure, split_target},
    },
    head, http1,
    invoker::Invoker,
    limits::MAX_HEAD_BYTES,
    quota::{Hold, Quota, Quotas, Resource, head_bytes},
    response::text,
    upload::Upload,
};
use crate::{
    common::{call::CallId, error::CallError},
    sandboxes::{Outbound, Parents, PossibleParents},
};

/// What each sandbox may keep open, whatever the others do and however long it is frozen.
const KEPT_CONNECTIONS: usize = 16;
/// For each sandbox, beside one for each call that it may serve.
const MAX_CONNECTIONS: usize = 256;
/// For all sandboxes, beside those that they may keep.
const SHARED_CONNECTIONS: usize = 4096;
/// While this many are being told of the limit, further ones wait in the kernel.
const MAX_REFUSALS: usize = 16;
/// What a connection that has to go gets, to hear why.
const CLOSE_GRACE: Duration = Duration::from_secs(1);
const SOCKET_BUFFER_BYTES: usize = 128 << 10;

struct Port {
    invoker: Arc<Invoker>,
    caller: Arc<Revision>,
    parents: Arc<Parents>,
    quota: Arc<Quota>,
    client: Client,
}

/// Serves each sandbox's port until that is closed.
pub(super) async fn serve(invoker: Arc<Invoker>, mut opened: mpsc::UnboundedReceiver<Outbound>) {
    let quotas = Quotas::new(SHARED_CONNECTIONS);
    while let Some(outbound) = opened.recv().await {
        let port = Arc::new(Port {
            invoker: invoker.clone(),
            caller: outbound.caller,
            parents: outbound.parents,
            // Quotas go by address, and a sandbox has none of its own.
            quota: quotas.of(Ipv6Addr::from(rand::random::<u128>()).into()),
            client: Client::new(Ipv4Addr::LOCALHOST.into()),
        });
        tokio::spawn(
            outbound
                .closed
                .run_until_cancelled_owned(port.listen(outbound.listener)),
        );
    }
}

impl Port {
    /// Dropping the future closes every connection, and so cancels its call.
    async fn listen(self: Arc<Self>, listener: TcpListener) -> Infallible {
        // Accepted sockets inherit these, which stops the kernel from growing them to megabytes.
        let _ = SockRef::from(&listener).set_recv_buffer_size(SOCKET_BUFFER_BYTES);
        let _ = SockRef::from(&listener).set_send_buffer_size(SOCKET_BUFFER_BYTES);
        let permits = |count| Arc::new(Semaphore::new(count));
        let kept = permits(KEPT_CONNECTIONS);
        let extra = permits(MAX_CONNECTIONS + self.caller.concurrency - KEPT_CONNECTIONS);

        let (mut connections, mut refusals) = (JoinSet::new(), JoinSet::new());
        loop {
            let (stream, _) = tokio::select! {
                biased;
                Some(_) = connections.join_next() => continue,
                Some(_) = refusals.join_next() => continue,
                accepted = accept(&listener), if refusals.len() < MAX_REFUSALS => accepted,
            };
            let port = self.clone();
            if let Ok(permit) = kept.clone().try_acquire_owned() {
                connections.spawn(async move {
                    port.serve(stream, true).await;
                    drop(permit);
                });
            } else if let Some(permits) =
                (extra.clone().try_acquire_owned().ok()).zip(port.borrow())
            {
                connections.spawn(async move {
                    port.serve_once(stream).await;
                    drop(permits);
                });
            } else {
                refusals.spawn(timeout(CLOSE_GRACE, refuse(stream)));
            }
        }
    }

    /// One of the connections that all sandboxes share.
    fn borrow(&self) -> Option<Hold> {
        Some(self.quota.hold(Resource::Connections, 1)).filter(|it| !it.is_excessive())
    }

    /// An idle sandbox is frozen, and could never give its borrowed connections back.
    async fn serve_once(&self, stream: TcpStream) {
        let mut serving = pin!(self.serve(stream, false));
        loop {
            tokio::select! {
                () = &mut serving => return,
                () = self.parents.idle() => {}
            }
            if timeout(CLOSE_GRACE, &mut serving).await.is_ok() || self.parents.is_idle() {
                return;
            }
        }
    }

    async fn serve(&self, stream: TcpStream, keep_alive: bool) {
        let orphaned = CancellationToken::new();
        let (transport, exchanges) = http1::adapt(Box::new(stream));
        let service = service_fn(|request| {
            let exchange = exchanges.begin(&request);
            async { Ok::<_, Infallible>(exchange.answer(self.respond(request, &orphaned).await)) }
        });
        let connection = protocol(keep_alive).serve_connection(transport, service);
        if let Some(Err(error)) = orphaned.run_until_cancelled(connection).await {
            exchanges.explain(error).await;
        }
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        orphaned: &CancellationToken,
    ) -> Response<Body> {
        let hold = (self.quota).hold(Resource::Inbound, head_bytes(request.headers()));
        let request = Upload::wrap(request, hold).map(Upload::of_parent);
        if !request.uri().path().starts_with(PREFIX) {
            let advice = "CORELANE_URL serves only /fn/NAMESPACE/NAME";
            return text(StatusCode::NOT_FOUND, advice);
        }
        let id = CallId::new();
        let outcome = async {
            head::check(&request)?;
            let parents = self
                .parents
                .possible_parents(request.headers())
                .inspect_err(|error| {
                    let (function, _) = split_target(request.uri().path());
                    self.invoker.turn_away(id, function, error);
                })?;
            let response = tokio::select! {
                biased;
                () = parents.ended() => return Err(CallError::ParentEnded),
                response = self.call(id, request, &parents) => response?,
            };
            Ok(response.map(|body| until_orphaned(body, parents, orphaned.clone())))
        };
        (outcome.await).unwrap_or_else(|error| self.invoker.failure(id, Dialect::Http, &error))
    }

    async fn call(
        &self,
        id: CallId,
        request: Request<Upload>,
        parents: &PossibleParents,
    ) -> Result<Response<Body>, CallError> {
        let caller = Caller {
            client: &self.client,
            function: Some(&self.caller),
        };
        let mut call = self
            .invoker
            .read(id, Dialect::Http, request, None, caller)
            .await?;
        parents.adopt(&mut call, &self.caller);
        Ok(self.invoker.invoke(call, Dialect::Http).await)
    }
}

/// A frozen parent reads nothing, so only closing the connection ends a reply that streams.
fn until_orphaned(body: Body, parents: PossibleParents, orphaned: CancellationToken) -> Body {
    if http_body::Body::size_hint(&body).exact().is_some() {
        return body;
    }
    let watch = AbortOnDropHandle::new(tokio::spawn(async move {
        parents.ended().await;
        orphaned.cancel();
    }));
    Body::new(body.map_frame(move |frame| {
        let _lasts_as_long_as_the_body = &watch;
        frame
    }))
}

async fn refuse(stream: TcpStream) {
    let refusal = |_| async { Ok::<_, Infallible>(failure(&CallError::TooManyChildren)) };
    let connection = protocol(false).serve_connection(TokioIo::new(stream), service_fn(refusal));
    let _ = connection.await;
}

fn protocol(keep_alive: bool) -> Builder {
    let mut protocol = Builder::new();
    protocol
        .keep_alive(keep_alive)
        .max_buf_size(MAX_HEAD_BYTES as usize);
    protocol
}
