//! The flags that concern registries.

use std::path::PathBuf;

#[derive(Default, clap::Args)]
pub(crate) struct RegistryArgs {
    /// A registry to ask over plain HTTP
    #[arg(long = "insecure-registry", value_name = "HOST[:PORT]")]
    pub(super) insecure: Vec<String>,
    /// A registry that only nodes can reach; its tags are not pinned
    #[arg(long = "unpinned-registry", value_name = "HOST[:PORT]")]
    pub(super) unpinned: Vec<String>,
    /// More certificate authorities to trust for registries, in PEM
    #[arg(long = "registry-ca", value_name = "FILE")]
    pub(super) authorities: Vec<PathBuf>,
}
