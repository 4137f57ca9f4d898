//! Asking a function that listens whether it is ready.

use std::{sync::Arc, time::Duration};

use corelane_model::PORT;
use http::{Request, header::HOST};
use http_body_util::Full;
use tokio::time::{Instant, sleep, timeout};

use super::http::Server;

/// A server may lose a request that comes while it starts, and still answer the next.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Each probe takes CPU time from the start, so they thin out as it goes on.
pub(super) async fn await_ready(server: &Arc<Server>, path: &str) {
    let began = Instant::now();
    while timeout(PROBE_TIMEOUT, probe(server, path)).await != Ok(Some(true)) {
        sleep((began.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// It judges the status as a kubelet does.
async fn probe(server: &Arc<Server>, path: &str) -> Option<bool> {
    let request = Request::get(path).header(HOST, format!("localhost:{PORT}"));
    let request = request.body(Full::default()).ok()?;
    let (head, mut body) = server.exchange(request).await.ok()?;
    while body.next().await.ok()?.is_some() {}
    Some(head.status.is_success() || head.status.is_redirection())
}
