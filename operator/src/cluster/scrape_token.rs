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

use super::{
    client::{Cluster, apply, tolerate},
    token_requests,
};
use crate::retry::retry;

/// Scrapes outlive an outage of the operator for this long, if the API server grants it.
const LIFETIME: Duration = Duration::from_hours(7 * 24);

pub(crate) async fn keep(cluster: &Cluster) -> Infallible {
    if !cluster.args().scrape_token {
        return std::future::pending().await;
    }
    loop {
        let delay = retry("renew the token for metrics", || renew(cluster)).await;
        tokio::time::sleep(delay).await;
    }
}

/// Gives the time until the next one is due.
async fn renew(cluster: &Cluster) -> anyhow::Result<Duration> {
    let name = cluster.own_name("metrics");
    let wanted = TokenRequest {
        service_account: name.clone(),
        audience: AUDIENCE.to_owned(),
        lifetime: LIFETIME,
    };
    let issued = token_requests::request(cluster, &cluster.args().namespace, &wanted).await?;
    let secret = Patch::Apply(Secret {
        metadata: cluster.own_metadata(&name),
        data: Some([("token".into(), ByteString(issued.token.value.into()))].into()),
        ..Secret::default()
    });
    cluster
        .own_secrets()
        .patch(&name, &apply(), &secret)
        .await?;
    touch_pod_monitor(cluster, &name).await?;
    Ok(issued.renew_in)
}

/// By default, the Prometheus operator notices no change to a Secret in our namespace.
async fn touch_pod_monitor(cluster: &Cluster, name: &str) -> kube::Result<()> {
    let kind = GroupVersionKind::gvk("monitoring.coreos.com", "v1", "PodMonitor");
    let (client, resource) = (cluster.client(), ApiResource::from_gvk(&kind));
    let monitors =
        Api::<DynamicObject>::namespaced_with(client, &cluster.args().namespace, &resource);
    let annotations = json!({"corelane.dev/token-renewed": Timestamp::now().to_string()});
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    tolerate(
        404,
        monitors.patch(name, &PatchParams::default(), &patch).await,
    )
}
