//! Keeps the authorities in a Secret, and publishes their certificates.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use corelane_crds::{DEFAULT_POLICY, FunctionPolicy};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, Patch, PostParams},
};
use serde_json::json;

use super::authorities::Authorities;
use crate::cluster::{Cluster, apply, tolerate};

const STORED: &str = "authorities";
const PUBLISHED: &str = "ca.crt";

/// Rotates them if that is due. Of replicas that try at once, all but one fail.
pub(super) async fn load(cluster: &Cluster, lifetime: Duration) -> anyhow::Result<Authorities> {
    let (name, secrets) = (cluster.own_name("authority"), cluster.own_secrets());
    let stored = secrets.get_opt(&name).await?;
    let read = |secret: &Secret| serde_json::from_slice(&secret.data.as_ref()?.get(STORED)?.0).ok();
    let mut authorities: Authorities = match &stored {
        Some(secret) => {
            read(secret).with_context(|| format!("the Secret {name} is damaged: delete it"))?
        }
        None => {
            // Its absence marks the first start, so a default that users delete stays away.
            create_default_policy(cluster).await?;
            Authorities::default()
        }
    };
    if authorities.rotate(SystemTime::now(), lifetime)? {
        let json = ByteString(serde_json::to_vec(&authorities)?);
        let mut secret = Secret {
            metadata: cluster.own_metadata(&name),
            data: Some([(STORED.into(), json)].into()),
            ..Secret::default()
        };
        match stored {
            Some(stored) => {
                secret.metadata.resource_version = stored.metadata.resource_version;
                secrets
                    .patch(&name, &apply(), &Patch::Apply(secret))
                    .await?
            }
            None => secrets.create(&PostParams::default(), &secret).await?,
        };
        tracing::info!("updated the certificate authorities");
    }
    publish_bundle(cluster, authorities.bundle()).await?;
    Ok(authorities)
}

async fn publish_bundle(cluster: &Cluster, bundle: String) -> kube::Result<()> {
    let name = cluster.own_name("ca");
    let maps = Api::<ConfigMap>::namespaced(cluster.client(), &cluster.args().namespace);
    let published = ConfigMap {
        metadata: cluster.own_metadata(&name),
        data: Some([(PUBLISHED.into(), bundle)].into()),
        ..ConfigMap::default()
    };
    if maps.get_opt(&name).await?.and_then(|map| map.data) != published.data {
        maps.patch(&name, &apply(), &Patch::Apply(published))
            .await?;
    }
    Ok(())
}

async fn create_default_policy(cluster: &Cluster) -> kube::Result<()> {
    let resource = ApiResource::erase::<FunctionPolicy>(&());
    let policies = Api::<DynamicObject>::all_with(cluster.client(), &resource);
    if !policies
        .list(&ListParams::default().limit(1))
        .await?
        .items
        .is_empty()
    {
        return Ok(());
    }
    // With an empty spec we own no field, so users' edits never conflict with ours.
    let policy = DynamicObject::new(DEFAULT_POLICY, &resource).data(json!({"spec": {}}));
    tolerate(409, policies.create(&PostParams::default(), &policy).await)
}
