//! Everything that talks to the API server.

mod addresses;
mod agent_tokens;
mod certificate;
mod lease;
mod members;
mod revisions;
mod scrape_token;
mod slim_pod;
mod status;
mod token_requests;
mod watches;

use std::sync::Arc;

use anyhow::Context;
use corelane_crds::{Source, SourceKind, SourceRef};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PatchParams},
};

pub(crate) use self::{agent_tokens::AgentTokens, lease::Lease};

const MANAGER: &str = "corelane-operator";

#[derive(Clone, clap::Args)]
pub(crate) struct Names {
    /// The namespace of the operator and its agents
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
    /// This replica's name, as the holder of the lease
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// What the names of the operator's own objects start with
    #[arg(long, default_value = "corelane")]
    name: String,
    /// The only ServiceAccount that gets configuration
    #[arg(long, default_value = "corelane-agent")]
    agent_service_account: String,
    /// Keep a token of the ServiceAccount NAME-metrics in the Secret of that name, for Prometheus
    #[arg(long)]
    scrape_token: bool,
    #[command(flatten)]
    tokens: token_requests::TokenArgs,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    names: Arc<Names>,
    /// Something of the chart's, so that what we make is collected on uninstall.
    owner: Arc<OwnerReference>,
}

impl Cluster {
    pub(crate) async fn join(client: &Client, names: &Names) -> anyhow::Result<Self> {
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &names.namespace);
        let account = accounts.get(&names.agent_service_account).await?;
        Ok(Self {
            client: client.clone(),
            names: Arc::new(names.clone()),
            owner: Arc::new(account.owner_ref(&()).context("the account has no UID")?),
        })
    }

    pub(crate) async fn fetch(&self, source: &SourceRef) -> kube::Result<Option<Source>> {
        let (client, name) = (self.client.clone(), &source.name);
        Ok(match source.kind {
            SourceKind::Secret => {
                let secrets = Api::<Secret>::namespaced(client, &source.namespace);
                secrets.get_opt(name).await?.map(Source::from)
            }
            SourceKind::ConfigMap => {
                let maps = Api::<ConfigMap>::namespaced(client, &source.namespace);
                maps.get_opt(name).await?.map(Source::from)
            }
        })
    }

    fn own_secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.names.namespace)
    }

    fn own_name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.names.name)
    }

    fn own_metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            labels: Some([("app.kubernetes.io/managed-by".into(), MANAGER.into())].into()),
            owner_references: Some(vec![OwnerReference::clone(&self.owner)]),
            ..ObjectMeta::default()
        }
    }
}

fn apply() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// Takes an answer with this HTTP status as success.
fn tolerate<T>(code: u16, result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        other => other.map(drop),
    }
}
