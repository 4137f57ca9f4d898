//! Reads the Secrets and ConfigMaps that Functions name.

use corelane_crds::{Source, SourceKind, SourceRef};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;

use super::client::Cluster;

pub(crate) async fn fetch(cluster: &Cluster, source: &SourceRef) -> kube::Result<Option<Source>> {
    let (client, name) = (cluster.client(), &source.name);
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
