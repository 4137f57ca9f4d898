//! Looks up the digest of a tag.
//!
//! Functions' authors choose the registry, so no token is shared between
//! lookups, replies are bounded, and no reply's body is ever shown.

mod lookup;

use std::{collections::HashMap, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use corelane_crds::RegistryAuth;
use oci_spec::distribution::Reference;
use parking_lot::Mutex;
use reqwest::{Certificate, Client};
use tokio::sync::Semaphore;

use self::lookup::Lookup;

const PARALLEL_LOOKUPS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct RegistryArgs {
    /// A registry to ask over plain HTTP
    #[arg(long = "insecure-registry", value_name = "HOST[:PORT]")]
    insecure: Vec<String>,
    /// A registry that only nodes can reach; its tags are not pinned
    #[arg(long = "unpinned-registry", value_name = "HOST[:PORT]")]
    unpinned: Vec<String>,
    /// More certificate authorities to trust for registries, in PEM
    #[arg(long = "registry-ca", value_name = "FILE")]
    authorities: Vec<PathBuf>,
}

pub(crate) struct Registries {
    args: RegistryArgs,
    secure: Client,
    insecure: Client,
    /// By registry, so that one that hangs holds up no other.
    turns: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Registries {
    pub(crate) fn new(args: RegistryArgs) -> anyhow::Result<Self> {
        let mut authorities = Vec::new();
        for file in &args.authorities {
            let read = || anyhow::Ok(Certificate::from_pem_bundle(&fs::read(file)?)?);
            let found = read().with_context(|| format!("cannot read {}", file.display()))?;
            anyhow::ensure!(
                !found.is_empty(),
                "{} holds no PEM certificate",
                file.display()
            );
            authorities.extend(found);
        }
        let client = |https_only| {
            Client::builder()
                .https_only(https_only)
                .tls_certs_merge(authorities.clone())
                .user_agent(concat!("corelane-operator/", env!("CARGO_PKG_VERSION")))
                .timeout(TIMEOUT)
                .build()
                .context("cannot set up TLS for registries")
        };
        Ok(Self {
            secure: client(true)?,
            insecure: client(false)?,
            args,
            turns: Mutex::default(),
        })
    }

    /// `None` if the image is to be used as it is written. An error is for the Function's status.
    pub(crate) async fn digest(
        &self,
        image: &str,
        auth: Option<&RegistryAuth>,
    ) -> Result<Option<String>, String> {
        let failed = |error: anyhow::Error| format!("cannot look up {image}: {error:#}");
        let reference = image
            .parse::<Reference>()
            .map_err(|error| failed(error.into()))?;
        let listed = |hosts: &[String]| hosts.iter().any(|host| host == reference.registry());
        if reference.digest().is_some() || listed(&self.args.unpinned) {
            return Ok(None);
        }
        let (client, scheme) = match listed(&self.args.insecure) {
            true => (&self.insecure, "http"),
            false => (&self.secure, "https"),
        };
        let _turn = self.turns_of(reference.registry()).acquire_owned().await;
        let lookup = Lookup::new(client, scheme, &reference, auth);
        Box::pin(lookup.digest()).await.map(Some).map_err(failed)
    }

    fn turns_of(&self, registry: &str) -> Arc<Semaphore> {
        let mut turns = self.turns.lock();
        turns.retain(|_, in_use| Arc::strong_count(in_use) > 1);
        let new = || Arc::new(Semaphore::new(PARALLEL_LOOKUPS));
        turns.entry(registry.into()).or_insert_with(new).clone()
    }
}
