//! Keeps a token that may read agents' metrics in a Secret, the only place where a PodMonitor
//! can name one. Kubernetes fills no Secret with a token that has an audience or expires.

use std::{convert::Infallible, time::Duration};

use corelane_auth::AUDIENCE;
use corelane_model::TokenRequest;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::json;

use super::{Cluster, apply, tolerate};
use crate::backoff::retry;

/// Scrapes outlive an outage of the operator for this long, if the API server grants it.
const LIFETIME: Duration = Duration::from_hours(7 * 24);

impl Cluster {
    pub(crate) async fn keep_scrape_token(&self) -> Infallible {
        if !self.names.scrape_token {
            return std::future::pending().await;
        }
        loop {
            let delay = retry("renew the token for metrics", || self.renew_scrape_token()).await;
            tokio::time::sleep(delay).await;
        }
    }

    /// Gives the time until the next one is due.
    async fn renew_scrape_token(&self) -> anyhow::Result<Duration> {
        let name = self.own_name("metrics");
        let wanted = TokenRequest {
            service_account: name.clone(),
            audience: AUDIENCE.to_owned(),
            lifetime: LIFETIME,
        };
        let issued = self.request_token(&self.names.namespace, &wanted).await?;
        let secret = Patch::Apply(Secret {
            metadata: self.own_metadata(&name),
            data: Some([("token".into(), ByteString(issued.token.value.into()))].into()),
            ..Secret::default()
        });
        self.own_secrets().patch(&name, &apply(), &secret).await?;
        self.touch_pod_monitor(&name).await?;
        Ok(issued.renew_in)
    }

    /// By default, the Prometheus operator notices no change to a Secret in our namespace.
    async fn touch_pod_monitor(&self, name: &str) -> kube::Result<()> {
        let kind = GroupVersionKind::gvk("monitoring.coreos.com", "v1", "PodMonitor");
        let (client, resource) = (self.client.clone(), ApiResource::from_gvk(&kind));
        let monitors =
            Api::<DynamicObject>::namespaced_with(client, &self.names.namespace, &resource);
        let annotations = json!({"corelane.dev/token-renewed": Timestamp::now().to_string()});
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        tolerate(
            404,
            monitors.patch(name, &PatchParams::default(), &patch).await,
        )
    }
}
