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

use super::{Cluster, apply, tolerate};
use crate::index::Pinned;

const TYPE: &str = "corelane.dev/revision";
const KEY: &str = "revision";

impl Cluster {
    /// By the Function's UID. One that cannot be read is tried anew.
    pub(crate) async fn load_revisions(&self) -> kube::Result<HashMap<String, Pinned>> {
        let prefix = self.revision_name("");
        let mut params = ListParams::default()
            .fields(&format!("type={TYPE}"))
            .limit(100);
        let mut revisions = HashMap::new();
        loop {
            let page = self.own_secrets().list(&params).await?;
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

    pub(super) async fn save_revision(&self, uid: &str, revision: &Pinned) -> anyhow::Result<()> {
        let name = self.revision_name(uid);
        let secret = Secret {
            metadata: self.own_metadata(&name),
            type_: Some(TYPE.into()),
            data: Some([(KEY.into(), ByteString(serde_json::to_vec(revision)?))].into()),
            ..Secret::default()
        };
        self.own_secrets()
            .patch(&name, &apply(), &Patch::Apply(secret))
            .await?;
        Ok(())
    }

    pub(crate) async fn forget_revision(&self, uid: &str) -> kube::Result<()> {
        let name = self.revision_name(uid);
        tolerate(
            404,
            self.own_secrets()
                .delete(&name, &DeleteParams::default())
                .await,
        )
    }

    fn revision_name(&self, uid: &str) -> String {
        self.own_name(&format!("revision-{uid}"))
    }
}
