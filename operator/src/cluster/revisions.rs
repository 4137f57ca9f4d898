//! Keeps each Function's last working revision, in a Secret of the operator's own.
//!
//! Neither the spec nor the Secrets that it was made from need exist any more
//! when a restarted operator must give it to a restarted agent.

use std::collections::HashMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch},
};

use super::client::{Cluster, apply, tolerate};
use crate::index::Pinned;

const TYPE: &str = "corelane.dev/revision";
const KEY: &str = "revision";

/// By the Function's UID. One that cannot be read is tried anew.
pub(crate) async fn load(cluster: &Cluster) -> kube::Result<HashMap<String, Pinned>> {
    let prefix = secret_name(cluster, "");
    let mut params = ListParams::default()
        .fields(&format!("type={TYPE}"))
        .limit(100);
    let mut revisions = HashMap::new();
    loop {
        let page = cluster.own_secrets().list(&params).await?;
        revisions.extend(page.items.iter().filter_map(|secret| {
            let uid = secret.name_any().strip_prefix(&prefix)?.to_owned();
            Some((
                uid,
                serde_json::from_slice(&secret.data.as_ref()?.get(KEY)?.0).ok()?,
            ))
        }));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(revisions),
        }
    }
}

pub(super) async fn save(cluster: &Cluster, uid: &str, revision: &Pinned) -> anyhow::Result<()> {
    let name = secret_name(cluster, uid);
    let secret = Secret {
        metadata: cluster.own_metadata(&name),
        type_: Some(TYPE.into()),
        data: Some([(KEY.into(), ByteString(serde_json::to_vec(revision)?))].into()),
        ..Secret::default()
    };
    cluster
        .own_secrets()
        .patch(&name, &apply(), &Patch::Apply(secret))
        .await?;
    Ok(())
}

pub(crate) async fn forget(cluster: &Cluster, uid: &str) -> kube::Result<()> {
    let name = secret_name(cluster, uid);
    tolerate(
        404,
        cluster
            .own_secrets()
            .delete(&name, &DeleteParams::default())
            .await,
    )
}

fn secret_name(cluster: &Cluster, uid: &str) -> String {
    cluster.own_name(&format!("revision-{uid}"))
}
