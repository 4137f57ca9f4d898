//! Keeps the port open into a drain, while gateways and kube-proxy hear of that.

use std::{io, net::SocketAddr, time::Duration};

use futures::FutureExt;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::common::phase::Phase;

/// A gap this long between connections shows that gateways have stopped sending us any.
const QUIET: Duration = Duration::from_millis(500);
/// How long we go on emptying a backlog that keeps filling.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Port {
    listener: TcpListener,
    phase: watch::Receiver<Phase>,
    delay: Duration,
    draining_since: Option<Instant>,
    closed_at: Option<Instant>,
}

impl Port {
    pub(super) fn new(
        listener: TcpListener,
        phase: watch::Receiver<Phase>,
        delay: Duration,
    ) -> Self {
        Self {
            listener,
            phase,
            delay,
            draining_since: None,
            closed_at: None,
        }
    }

    /// `None` once it is time to drop the port.
    pub(super) async fn accept(&mut self) -> Option<io::Result<(TcpStream, SocketAddr)>> {
        if self.draining_since.is_none() {
            tokio::select! {
                accepted = self.listener.accept() => return Some(accepted),
                () = Phase::reached(&mut self.phase, Phase::Draining) => {}
            }
        }
        if *self.phase.borrow() > Phase::Draining {
            self.delay = Duration::ZERO;
        }
        let since = *self.draining_since.get_or_insert_with(Instant::now);
        let latest = since + 2 * self.delay;
        let closing = (Instant::now() + QUIET).clamp(since + self.delay, latest);
        if Instant::now() < latest
            && let Ok(accepted) = timeout_at(closing, self.listener.accept()).await
        {
            return Some(accepted);
        }
        let closed = *self.closed_at.get_or_insert_with(Instant::now);
        // The kernel would reset the connections that it has accepted for us.
        let waiting = tokio::task::unconstrained(self.listener.accept()).now_or_never();
        waiting.filter(|accepted| accepted.is_ok() && Instant::now() < closed + LINGER)
    }
}
