//! Looks up the digest of a tag.
//!
//! Functions' authors choose the registry, so only hosts that a policy allows are asked, no
//! token is shared between lookups, replies are bounded, and no reply's body is ever shown.

mod args;
#[cfg(test)]
mod fuzz;
mod hosts;
mod limits;
mod lookup;
pub(crate) mod manifest;
mod transport;

use std::{fs, sync::Arc, time::Duration};

use anyhow::Context;
use corelane_model::{
    NodePolicy, Revision,
    registry::{self, DOCKER_HUB, Listing},
};
use oci_spec::distribution::Reference;
use reqwest::Certificate;
use tokio::time::timeout;

pub(crate) use self::args::RegistryArgs;
use self::{hosts::Hosts, limits::Limits, lookup::Lookup, transport::Transport};

/// For all of a lookup's requests.
const LOOKUP_TIMEOUT: Duration = Duration::from_mins(2);

pub(crate) struct Registries {
    args: RegistryArgs,
    transport: Transport,
    limits: Limits,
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
        Ok(Self {
            transport: Transport::new(authorities)?,
            args,
            limits: Limits::new(),
        })
    }

    /// `None` if the image is to be used as it is written. An error is for the Function's status.
    pub(crate) async fn digest(
        &self,
        revision: &Revision,
        policies: &[Arc<NodePolicy>],
    ) -> Result<Option<String>, String> {
        let (image, auth) = (&revision.image, revision.auth.as_ref());
        let failed = |error: anyhow::Error| format!("cannot look up {image}: {error:#}");
        let reference = parse(image).map_err(failed)?;
        let listed = |hosts: &[String]| hosts.iter().any(|host| host == reference.registry());
        let vouches = |policy: &Arc<NodePolicy>| {
            registry::image_listing(policy.registries.as_deref(), image) > Listing::Any
        };
        // Only a registry that the platform team vouches for is taken at its word.
        let is_trusted = registry::split(image).0 == DOCKER_HUB || policies.iter().any(vouches);
        if listed(&self.args.unpinned) || (is_trusted && reference.digest().is_some()) {
            return Ok(None);
        }
        let scheme = match listed(&self.args.insecure) {
            true => "http",
            false => "https",
        };
        let args = &self.args;
        let hosts = Hosts { args, policies };
        let permits = self.limits.take(&revision.namespace, reference.registry());
        let _permits = permits.await;
        let lookup = Lookup::new(&self.transport, hosts, scheme, &reference, auth);
        let digest = timeout(LOOKUP_TIMEOUT, Box::pin(lookup.digest(!is_trusted))).await;
        let digest = digest.context("the registry is too slow").flatten();
        Ok(Some(digest.map_err(failed)?).filter(|_| reference.digest().is_none()))
    }
}

/// Refuses a name in which a node and the policy would see another registry than we ask.
pub(crate) fn parse(image: &str) -> anyhow::Result<Reference> {
    let reference: Reference = image.parse()?;
    let host = registry::canonical(reference.registry());
    anyhow::ensure!(
        host == registry::split(image).0,
        "it is unclear which registry is meant"
    );
    Ok(reference)
}
