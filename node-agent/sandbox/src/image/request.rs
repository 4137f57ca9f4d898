//! Which image is wanted, and by whom.

use std::{path::Path, sync::Arc};

use corelane_model::RegistryAuth;

use crate::CredentialProviders;

#[derive(Clone, Debug)]
pub struct ImageRequest {
    /// A registry reference, or `oci:PATH` for an OCI layout.
    pub reference: String,
    /// The namespace that wants it. Each must be let in by the registry itself.
    pub tenant: String,
    pub auth: Option<RegistryAuth>,
    /// Asked at each pull, in place of `auth`, since what they give soon expires.
    pub providers: Option<Arc<CredentialProviders>>,
}

impl ImageRequest {
    pub(super) fn layout(&self) -> Option<&Path> {
        self.reference.strip_prefix("oci:").map(Path::new)
    }
}
