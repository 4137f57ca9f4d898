//! The flags that name the kubelet's credential providers, spelled as the kubelet's own.

use std::path::PathBuf;

use corelane_sandbox::{CredentialProviders, ProviderPaths};

#[derive(clap::Args)]
pub struct ProviderArgs {
    /// A CredentialProviderConfig, or a folder of them, for the images that the policy allows
    #[arg(
        long,
        value_name = "PATH",
        requires = "image_credential_provider_bin_dir"
    )]
    image_credential_provider_config: Option<PathBuf>,
    /// The folder of those plugins
    #[arg(
        long,
        value_name = "DIR",
        requires = "image_credential_provider_config"
    )]
    image_credential_provider_bin_dir: Option<PathBuf>,
    /// Find and run them in this process's mount and network namespaces
    #[arg(long, value_name = "PID", hide = true)]
    image_credential_provider_host_pid: Option<u32>,
}

impl ProviderArgs {
    pub fn providers(self) -> Option<CredentialProviders> {
        Some(CredentialProviders::new(ProviderPaths {
            config: self.image_credential_provider_config?,
            bin_dir: self.image_credential_provider_bin_dir?,
            host_pid: self.image_credential_provider_host_pid,
        }))
    }
}
