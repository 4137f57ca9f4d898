//! One peer, and the connection to it.

use std::{
    error::Error,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use corelane_auth::Stream;
use corelane_proto::mesh::mesh_client::MeshClient;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::{HeaderMap, Request, Response, Uri};
use hyper::{
    body::Incoming,
    client::conn::http2::{Builder, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, error::Elapsed, timeout};
use tonic::{Status, body::Body};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer is pinged after this much silence, and must answer in time.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How much of a reply may wait here for a slow caller. The rest waits on the peer.
const STREAM_WINDOW: u32 = 256 << 10;
/// The most that HTTP/2 allows, so that stalled replies do not hold up the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Opens connections on which this agent and a peer prove themselves to each other.
pub(crate) trait Connector: Send + Sync + 'static {
    /// Gives a stream for HTTP/2, and the headers that each request on it needs.
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<(Stream, HeaderMap)>>;
}

#[derive(Clone)]
pub(crate) struct Remote(Arc<Inner>);

struct Inner {
    address: String,
    /// With when it was last used.
    link: Mutex<Option<(Dial, Instant)>>,
    is_failing: AtomicBool,
}

/// All who need the connection wait for one attempt.
type Dial = Shared<BoxFuture<'static, Result<Link, Status>>>;

#[derive(Clone)]
pub(super) struct Link {
    sender: SendRequest<Body>,
    origin: Uri,
    credentials: Arc<HeaderMap>,
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Remote {}

impl Remote {
    pub(super) fn new(address: String) -> Self {
        Self(Arc::new(Inner {
            address,
            link: Mutex::new(None),
            is_failing: AtomicBool::new(false),
        }))
    }

    pub(crate) fn address(&self) -> &str {
        &self.0.address
    }

    pub(super) async fn client(
        &self,
        connector: &Arc<dyn Connector>,
    ) -> Result<MeshClient<Link>, Status> {
        let link = self.dial(connector).await?;
        let origin = link.origin.clone();
        Ok(MeshClient::with_origin(link, origin))
    }

    fn dial(&self, connector: &Arc<dyn Connector>) -> Dial {
        let mut link = self.0.link.lock();
        let is_usable = |dial: &Dial| match dial.peek() {
            Some(outcome) => outcome.as_ref().is_ok_and(|it| !it.sender.is_closed()),
            None => true,
        };
        let known = link.take().map(|(dial, _)| dial).filter(is_usable);
        let dial = known.unwrap_or_else(|| {
            let connecting = connect(connector.clone(), self.0.address.clone());
            let dial = connecting.boxed().shared();
            // It goes on though its first user gives up, so that the next finds it done.
            tokio::spawn(dial.clone());
            dial
        });
        *link = Some((dial.clone(), Instant::now()));
        dial
    }

    /// The connection closes once the calls on it have ended.
    pub(super) fn hang_up_if_idle(&self) {
        let mut link = self.0.link.lock();
        link.take_if(|(_, used)| used.elapsed() > IDLE_TIMEOUT);
    }

    /// Logs only the first failure in a row, and the recovery.
    pub(super) fn note<T>(
        &self,
        outcome: Result<Result<tonic::Response<T>, Status>, Elapsed>,
    ) -> Option<T> {
        let outcome = outcome.unwrap_or_else(|_| Err(Status::unavailable("it is slow to answer")));
        let was_failing = self.0.is_failing.swap(outcome.is_err(), Ordering::Relaxed);
        match (&outcome, was_failing) {
            (Err(status), false) => {
                tracing::warn!("avoiding the peer {}: {}", self.address(), cause(status));
            }
            (Ok(_), true) => tracing::info!("the peer {} answers again", self.address()),
            _ => {}
        }
        outcome.ok().map(tonic::Response::into_inner)
    }
}

/// The innermost one, since tonic's own message is often just "transport error".
pub(super) fn cause(status: &Status) -> String {
    let sources = std::iter::successors(status.source(), |&error| error.source());
    (sources.last()).map_or_else(|| status.message().to_owned(), ToString::to_string)
}

async fn connect(connector: Arc<dyn Connector>, address: String) -> Result<Link, Status> {
    let connecting = async {
        let origin = format!("http://{address}").parse()?;
        let (stream, credentials) = connector.connect(&address).await?;
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            // hyper takes a connection that is closing, with one call left on it, for idle.
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // Many callers may give up at once, and that must not cost the others their calls.
            .max_local_error_reset_streams(None);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        anyhow::Ok(Link {
            sender,
            origin,
            credentials: Arc::new(credentials),
        })
    };
    match timeout(DIAL_TIMEOUT, connecting).await {
        Ok(link) => link.map_err(|error| Status::unavailable(format!("{error:#}"))),
        Err(_) => Err(Status::unavailable("it does not take connections")),
    }
}

impl tower::Service<Request<Body>> for Link {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.sender.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let credentials = HeaderMap::clone(&self.credentials);
        request.headers_mut().extend(credentials);
        self.sender.send_request(request).boxed()
    }
}
