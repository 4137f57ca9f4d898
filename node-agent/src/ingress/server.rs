//! Accepts connections, within each address's share.

use std::{sync::Arc, time::Duration};

use tokio::{net::TcpListener, time::Instant};
use tokio_util::task::TaskTracker;

use super::{
    Server,
    activity::Activity,
    limits::{Quotas, Resource},
    port::Port,
};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

impl Server {
    /// Serves until `delay` into a drain, and then until every connection has had its answers.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, delay: Duration) {
        let quotas = Quotas::new(self.limits.connections());
        let connections = TaskTracker::new();
        let mut next_warning = Instant::now();
        let mut port = Port::new(listener, self.node.phase(), delay);
        while let Some(accepted) = port.accept().await {
            let (stream, remote) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            let address = remote.ip().to_canonical();
            let quota = quotas.of(address);
            let place = quota.hold(Resource::Connections, 1);
            if place.is_excessive() {
                if next_warning <= Instant::now() {
                    next_warning = Instant::now() + WARNING_INTERVAL;
                    tracing::warn!("refusing {address}: it has its share of --max-connections");
                }
                continue;
            }
            let server = self.clone();
            connections.spawn(async move {
                server.serve_connection(stream, Activity::new(quota)).await;
                drop(place);
            });
        }
        // First, so that a caller that is sent away cannot come back.
        drop(port);
        self.node.close();
        connections.close();
        connections.wait().await;
    }
}
