//! Finds the chart's release, and the authority that its operator publishes.

use anyhow::Context;
use corelane_auth::files::{self, Certificates};
use http::uri::Authority;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{core::v1::ConfigMap, rbac::v1::ClusterRole},
};
use kube::{Api, Resource, ResourceExt};

use super::api::{Cluster, status_of};
use crate::exit::Exit;

/// Of the agents.
pub(super) const PORT: u16 = 7070;
/// Everybody may read it, and no tenant can forge it, as one could an object in a namespace.
const INSTALLATION_ROLE: &str = "corelane-installation";

#[derive(Clone)]
pub(crate) struct Installation {
    pub(crate) cluster: Cluster,
    pub(crate) release: String,
    pub(crate) namespace: String,
    /// What the names of its objects start with.
    pub(crate) name: String,
}

impl Installation {
    pub(crate) async fn find(cluster: &Cluster) -> anyhow::Result<Self> {
        let roles = Api::<ClusterRole>::all(cluster.client.clone());
        let role = roles.get(INSTALLATION_ROLE).await.map_err(|error| {
            // The right to read it comes with it.
            match status_of(&error) {
                Some(403 | 404) => Exit::Failed.because(format!(
                    "Corelane is not installed at {}: there is no ClusterRole {INSTALLATION_ROLE} to read\n\
                     Check the context, or install the chart with `helm install`.",
                    cluster.url
                )),
                _ => cluster.failure(error),
            }
        })?;
        let note = |key: &str| {
            let note = role.annotations().get(&format!("corelane.dev/{key}"));
            (note.cloned())
                .with_context(|| format!("the ClusterRole {INSTALLATION_ROLE} names no {key}"))
        };
        Ok(Self {
            cluster: cluster.clone(),
            release: note("release")?,
            namespace: note("namespace")?,
            name: note("name")?,
        })
    }

    /// For objects in its namespace.
    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.cluster.client.clone(), &self.namespace)
    }

    pub(crate) fn selector(&self, component: &str) -> String {
        let (key, release) = ("app.kubernetes.io", &self.release);
        format!("{key}/name=corelane,{key}/instance={release},{key}/component={component}")
    }

    /// The command that applies the chart again, with these options after it.
    pub(crate) fn upgrade(&self, options: &str) -> String {
        let (release, namespace) = (&self.release, &self.namespace);
        let helm = self.cluster.helm();
        format!("{helm} upgrade {release} CHART --namespace {namespace} --reuse-values{options}")
    }

    /// The command that shows them.
    pub(crate) fn operator_logs(&self) -> String {
        let (kubectl, name, namespace) = (self.cluster.kubectl(), &self.name, &self.namespace);
        format!("{kubectl} logs --namespace {namespace} deployment/{name}-operator")
    }

    pub(crate) fn service(&self) -> anyhow::Result<Authority> {
        Ok(format!("{}.{}.svc:{PORT}", self.name, self.namespace).parse()?)
    }

    pub(crate) async fn authorities(&self) -> anyhow::Result<Certificates> {
        let name = &self.name;
        let published = self.api::<ConfigMap>().get_opt(&format!("{name}-ca")).await;
        let published = published.map_err(|error| self.cluster.failure(error))?;
        let pem = published.and_then(|published| published.data?.remove("ca.crt"));
        let pem = pem.ok_or_else(|| {
            Exit::Retry.because(format!(
                "the operator has not published the ConfigMap {name}-ca\nSee why: {}",
                self.operator_logs()
            ))
        })?;
        files::certificates(&pem).with_context(|| format!("cannot use the ConfigMap {name}-ca"))
    }
}
