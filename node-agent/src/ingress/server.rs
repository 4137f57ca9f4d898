//! Puts ingress together, and accepts connections within each address's quota.

use std::{sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::mpsc, time::Instant};
use tokio_util::task::TaskTracker;

use super::{
    access::Access,
    activity::Activity,
    connection::Connections,
    invoker::Invoker,
    limits::Limits,
    outbound,
    port::Port,
    quota::{Quotas, Resource},
    router::Router,
    services::Services,
    signature::Signature,
};
use crate::{node::Node, observe::LoadReports, sandboxes::Outbound};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    node: Node,
    limits: Limits,
    connections: Arc<Connections>,
    invoker: Arc<Invoker>,
}

impl Server {
    pub(crate) fn new(node: Node, access: Access, limits: Limits) -> anyhow::Result<Self> {
        let sampled = node.clone();
        let reports = LoadReports::start(move || sampled.inspect().demand());
        let signature = Signature::new(node.mesh().node_name(), reports.clone())?;
        let services = Services::start(&node, &access, &reports)?;
        let invoker = Arc::new(Invoker::new(node.clone(), access.clone(), signature));
        let router = Router::new(access.clone(), invoker.clone(), services);
        Ok(Self {
            connections: Arc::new(Connections::new(router, access, limits, node.phase())),
            node,
            limits,
            invoker,
        })
    }

    /// Serves each sandbox's outbound port for as long as the sandbox lives.
    pub(crate) fn serve_sandboxes(
        &self,
        ports: mpsc::UnboundedReceiver<Outbound>,
    ) -> impl Future<Output = ()> + use<> {
        outbound::serve(self.invoker.clone(), ports)
    }

    /// Serves until `delay` into a drain, and then until every connection has had its answers.
    pub(crate) async fn serve(self, listener: TcpListener, delay: Duration) {
        let quotas = Quotas::new(self.limits.connections());
        let tasks = TaskTracker::new();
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
            let hold = quota.hold(Resource::Connections, 1);
            if hold.is_excessive() {
                if next_warning <= Instant::now() {
                    next_warning = Instant::now() + WARNING_INTERVAL;
                    tracing::warn!("refusing {address}: it has its share of --max-connections");
                }
                continue;
            }
            let connections = self.connections.clone();
            tasks.spawn(async move {
                connections.serve(stream, Activity::new(quota)).await;
                drop(hold);
            });
        }
        // First, so that a caller that is sent away cannot come back.
        drop(port);
        self.node.close();
        tasks.close();
        tasks.wait().await;
    }
}
