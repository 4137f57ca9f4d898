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

use super::{Cluster, apply, tolerate};
use crate::certificates::Authorities;

const STORED: &str = "authorities";
const PUBLISHED: &str = "ca.crt";

impl Cluster {
    /// Rotates them if that is due. Of replicas that try at once, all but one fail.
    pub(crate) async fn authorities(&self, lifetime: Duration) -> anyhow::Result<Authorities> {
        let (name, secrets) = (self.own_name("authority"), self.own_secrets());
        let stored = secrets.get_opt(&name).await?;
        let read =
            |secret: &Secret| serde_json::from_slice(&secret.data.as_ref()?.get(STORED)?.0).ok();
        let mut authorities: Authorities = match &stored {
            Some(secret) => {
                read(secret).with_context(|| format!("the Secret {name} is damaged: delete it"))?
            }
            None => {
                // Its absence marks the first start, so a default that users delete stays away.
                self.create_default_policy().await?;
                Authorities::default()
            }
        };
        if authorities.rotate(SystemTime::now(), lifetime)? {
            let json = ByteString(serde_json::to_vec(&authorities)?);
            let mut secret = Secret {
                metadata: self.own_metadata(&name),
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
        self.publish_bundle(authorities.bundle()).await?;
        Ok(authorities)
    }

    /// Every name of the Services that lead to agents.
    pub(crate) fn service_names(&self) -> Vec<String> {
        let namespace = &self.names.namespace;
        let forms = |name: String| {
            let longer =
                ["", ".svc", ".svc.cluster.local"].map(|end| format!("{name}.{namespace}{end}"));
            longer.into_iter().chain([name])
        };
        let services = [self.names.name.clone(), self.own_name("headless")];
        services.into_iter().flat_map(forms).collect()
    }

    async fn publish_bundle(&self, bundle: String) -> kube::Result<()> {
        let name = self.own_name("ca");
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.names.namespace);
        let published = ConfigMap {
            metadata: self.own_metadata(&name),
            data: Some([(PUBLISHED.into(), bundle)].into()),
            ..ConfigMap::default()
        };
        if maps.get_opt(&name).await?.and_then(|map| map.data) != published.data {
            maps.patch(&name, &apply(), &Patch::Apply(published))
                .await?;
        }
        Ok(())
    }

    async fn create_default_policy(&self) -> kube::Result<()> {
        let resource = ApiResource::erase::<FunctionPolicy>(&());
        let policies = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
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
}
