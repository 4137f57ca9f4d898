//! Who may pull with the node's own registry credentials.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    NodePolicy, Revision,
    registry::{Listing, image_listing},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderGrant {
    pub registries: Vec<String>,
    /// `None` is all.
    pub namespaces: Option<BTreeSet<String>>,
}

impl NodePolicy {
    /// Whether its nodes ask their credential providers for this image. A pull secret comes first.
    pub fn lends_credentials(&self, revision: &Revision) -> bool {
        let grants = |grant: &ProviderGrant| {
            (grant.namespaces.as_ref()).is_none_or(|all| all.contains(&revision.namespace))
                && image_listing(Some(&grant.registries), &revision.image) != Listing::Absent
        };
        revision.auth.is_none()
            && self.credential_providers.iter().any(grants)
            && self.admits(revision)
    }
}
