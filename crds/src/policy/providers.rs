//! Who may pull with the node's own registry credentials.

use corelane_model::ProviderGrant;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::{Label, List, Registry};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with registries")]
pub(super) struct Grant {
    /// Which images, written as in the policy's registries.
    registries: List<Registry, 8>,
    /// For the functions of these namespaces. Left out, it is for all.
    namespaces: Option<List<Label, 32>>,
}

impl Grant {
    pub(super) fn resolve(&self) -> ProviderGrant {
        ProviderGrant {
            registries: self.registries.strings(),
            namespaces: self.namespaces.as_ref().map(List::strings),
        }
    }
}
