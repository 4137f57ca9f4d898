//! Where a command goes: to a node, or to a cluster. Only the command line decides which.

mod address;
mod connector;
mod credentials;
mod destination;
mod refusal;

use std::time::Duration;

use self::{address::Address, credentials::Credentials};
pub(crate) use self::{
    address::DEFAULT_ADDR,
    connector::{Channel, Connector},
    destination::{Agent, Destination, answered},
    refusal::Refusal,
};
use crate::{
    cluster::{AgentPods, Cluster, Installation, Kubeconfig, Purpose},
    exit::Exit,
    name, program,
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Where to go (variables count only for a standalone node)")]
pub(crate) struct Target {
    /// The namespace [default: the context's on a cluster, else `default`]
    #[arg(short, long, value_name = "NS", value_parser = name::label)]
    namespace: Option<String>,
    /// Go to the cluster of the current context, as `kubectl corelane` always does
    #[arg(short, long)]
    kube: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// On a cluster, get a token for this ServiceAccount of the namespace
    /// [default: corelane-cli, or corelane-exec for exec]
    #[arg(long, value_name = "NAME", value_parser = name::subdomain, conflicts_with = "token_file")]
    service_account: Option<String>,
    /// On a cluster, talk only to this node's agent
    #[arg(long, value_name = "NAME", value_parser = name::subdomain, conflicts_with = "addr")]
    node: Option<String>,
    /// A node, Service or gateway, as HOST:PORT or https://HOST[:PORT]
    /// [env: CORELANE_ADDR] [default: a port-forward on a cluster, else 127.0.0.1:7070]
    #[arg(long)]
    addr: Option<Address>,
    #[command(flatten)]
    credentials: Credentials,
}

impl Target {
    pub(crate) fn for_exec(mut self, time: Duration) -> Self {
        self.credentials.purpose = Purpose::Exec(time);
        self
    }

    pub(crate) async fn open(&self) -> anyhow::Result<Destination> {
        self.open_in(self.namespace.as_deref()).await
    }

    /// Takes `NAME` or `NAMESPACE/NAME`, and gives the latter.
    pub(crate) async fn open_function(
        &self,
        function: &str,
    ) -> anyhow::Result<(Destination, String)> {
        let (namespace, name) = name::function(function, self.namespace.as_deref())?;
        let destination = self.open_in(namespace).await?;
        let function = format!("{}/{name}", destination.namespace());
        Ok((destination, function))
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.kube || self.kubeconfig.is_named() || program::is_plugin()
    }

    pub(crate) fn has_address(&self) -> bool {
        self.addr.is_some() || !self.is_cluster() && Address::is_in_variable()
    }

    pub(crate) async fn cluster(&self) -> anyhow::Result<Cluster> {
        Cluster::load(&self.kubeconfig, self.namespace.as_deref()).await
    }

    async fn open_in(&self, namespace: Option<&str>) -> anyhow::Result<Destination> {
        match self.is_cluster() {
            true => {
                self.open_cluster(&Cluster::load(&self.kubeconfig, namespace).await?)
                    .await
            }
            false => self.open_node(namespace),
        }
    }

    fn open_node(&self, namespace: Option<&str>) -> anyhow::Result<Destination> {
        if self.node.is_some() || self.service_account.is_some() {
            let advice = "--node and --service-account are for a cluster: add --kube";
            return Err(Exit::Usage.because(advice));
        }
        let address = self.addr.clone().map_or_else(Address::of_variable, Ok)?;
        let connector = self.credentials.for_node(address)?;
        Ok(Destination::of_node(connector, namespace))
    }

    pub(crate) async fn open_cluster(&self, cluster: &Cluster) -> anyhow::Result<Destination> {
        let installation = Installation::find(cluster).await?;
        let account = self.service_account.as_deref();
        let given = (self.credentials).for_cluster(&installation, self.addr.as_ref(), account);
        let (connector, account) = given.await?;
        let pods = (self.addr.is_none()).then(|| AgentPods::new(&installation, self.node.clone()));
        Ok(Destination::of_cluster(connector, cluster, account, pods))
    }
}
