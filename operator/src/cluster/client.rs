//! The connection to the API server, and the names and metadata of our own objects.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use corelane_model::parse_duration;
use k8s_openapi::{
    api::core::v1::{Secret, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PatchParams},
};

pub(super) const MANAGER: &str = "corelane-operator";

#[derive(Clone, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The namespace of the operator and its agents
    #[arg(long, env = "POD_NAMESPACE")]
    pub(crate) namespace: String,
    /// This replica's name, as the holder of the lease
    #[arg(long, env = "POD_NAME")]
    pub(crate) identity: String,
    /// What the names of the operator's own objects start with
    #[arg(long, default_value = "corelane")]
    pub(crate) name: String,
    /// The only ServiceAccount that gets configuration
    #[arg(long, default_value = "corelane-agent")]
    pub(crate) agent_service_account: String,
    /// Keep a token of the ServiceAccount NAME-metrics in the Secret of that name, for Prometheus
    #[arg(long)]
    pub(crate) scrape_token: bool,
    /// A namespace whose functions may have tokens; RBAC must allow it too
    #[arg(long = "token-namespace", value_name = "NAME")]
    pub(crate) token_namespaces: Vec<String>,
    /// How soon a function's token is renewed, unless half of its life is over sooner
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = parse_duration)]
    pub(crate) token_renewal: Duration,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    args: Arc<ClusterArgs>,
    /// Something of the chart's, so that what we make is collected on uninstall.
    owner: Arc<OwnerReference>,
}

impl Cluster {
    pub(crate) async fn join(client: &Client, args: &ClusterArgs) -> anyhow::Result<Self> {
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &args.namespace);
        let account = accounts.get(&args.agent_service_account).await?;
        Ok(Self {
            client: client.clone(),
            args: Arc::new(args.clone()),
            owner: Arc::new(account.owner_ref(&()).context("the account has no UID")?),
        })
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) fn args(&self) -> &ClusterArgs {
        &self.args
    }

    pub(crate) fn own_secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.args.namespace)
    }

    pub(crate) fn own_name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.args.name)
    }

    pub(crate) fn own_metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            labels: Some([("app.kubernetes.io/managed-by".into(), MANAGER.into())].into()),
            owner_references: Some(vec![OwnerReference::clone(&self.owner)]),
            ..ObjectMeta::default()
        }
    }
}

pub(crate) fn apply() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// Takes an answer with this HTTP status as success.
pub(crate) fn tolerate<T>(code: u16, result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        other => other.map(drop),
    }
}
