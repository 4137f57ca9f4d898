//! Turns a Function and the Secrets and ConfigMaps that it names into a revision.

mod expand;
mod id;
mod pull_secret;
mod resolver;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use corelane_model::{Revision, check_execve, registry::OCI, short_hash};
use kube::core::ObjectMeta;
use serde_json::Value;

use self::{
    id::Origin,
    resolver::{Resolver, TOO_LARGE},
};
use crate::{
    FunctionSpec, Invalid, Source, SourceKind, SourceRef,
    function::{self, EnvFrom, EnvVar, MountSpec},
    invalid::ensure,
};

/// A new value makes a new revision, and so looks the image up again.
pub const RESTART_ANNOTATION: &str = "corelane.dev/restartedAt";

/// The operator keeps each working revision in a Secret, which holds 1Mi.
const MAX_ENCODED: usize = 1020 << 10;

/// A valid Function whose references are not yet looked up.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    namespace: String,
    name: String,
    uid: Option<String>,
    restarted_at: Option<String>,
    pub(crate) spec: FunctionSpec,
}

impl Declared {
    pub fn parse(metadata: &ObjectMeta, spec: &Value) -> Result<Self, Invalid> {
        let annotations = metadata.annotations.as_ref();
        Ok(Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone(),
            restarted_at: annotations.and_then(|all| all.get(RESTART_ANNOTATION).cloned()),
            spec: FunctionSpec::parse(spec)?,
        })
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn is_public(&self) -> bool {
        self.spec.access == function::Access::Public
    }

    /// The path in `oci:PATH`.
    pub fn oci_layout(&self) -> Option<&str> {
        self.spec.image.strip_prefix(OCI)
    }

    /// All that [`Self::resolve`] may look up.
    pub fn references(&self) -> BTreeSet<SourceRef> {
        let spec = &self.spec;
        let env = spec.env.iter().filter_map(EnvVar::source);
        let env_from = spec.env_from.iter().filter_map(EnvFrom::source);
        let mounts = spec.mounts.iter().filter_map(MountSpec::source);
        (env.map(|(kind, to)| (kind, &to.name)))
            .chain(env_from.map(|(kind, to)| (kind, &to.name)))
            .chain((spec.action_code()).map(|to| (SourceKind::ConfigMap, &to.name)))
            .chain(mounts.map(|(kind, to)| (kind, &to.name)))
            .chain(
                spec.image_pull_secrets
                    .iter()
                    .map(|to| (SourceKind::Secret, &to.name)),
            )
            .map(|(kind, name)| SourceRef::new(kind, &self.namespace, name))
            .collect()
    }

    pub fn resolve<'a>(
        &'a self,
        lookup: &'a dyn Fn(&SourceRef) -> Option<&'a Source>,
    ) -> Result<Revision, Invalid> {
        let (mut revision, salts) = Resolver::new(self.unresolved(), lookup).resolve(&self.spec)?;
        // Only now, since a later entry may replace a variable.
        let words = revision.command.iter().chain(&revision.args);
        let env = revision.env.iter().map(|(name, value)| (&**name, &**value));
        check_execve(words.map(String::as_str), env).map_err(|why| Invalid::new("spec", why))?;
        let origin = Origin {
            uid: self.uid.as_deref(),
            restarted_at: self.restarted_at.as_deref(),
            salts,
        };
        let encoded = id::encode(&revision, &origin);
        ensure(encoded.len() <= MAX_ENCODED, "spec", TOO_LARGE)?;
        revision.id = short_hash(&encoded);
        Ok(revision)
    }

    /// The revision, but for its id and for what may come from Secrets and ConfigMaps.
    fn unresolved(&self) -> Revision {
        // No `..`, so that a new field does not compile until it has its part in the revision.
        let FunctionSpec {
            image,
            memory,
            timeout,
            readiness_path,
            startup_timeout,
            min_warm,
            max_sandboxes,
            idle_timeout,
            when_idle,
            pausable,
            // The spec's methods read these, below.
            concurrency: _,
            service_account_name: _,
            // The resolver reads these.
            protocol: _,
            open_whisk: _,
            command: _,
            args: _,
            env: _,
            env_from: _,
            mounts: _,
            image_pull_secrets: _,
            // It belongs to the function, and takes effect whichever revision serves.
            access: _,
        } = &self.spec;
        let max_sandboxes = max_sandboxes.map(|count| count.0);
        let min_warm = min_warm.0.min(max_sandboxes.unwrap_or(usize::MAX));
        Revision {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            image: image.to_string(),
            service_account: self.spec.service_account().to_owned(),
            memory: memory.0,
            timeout: timeout.0,
            startup_timeout: startup_timeout.0,
            readiness_path: readiness_path.as_ref().map(ToString::to_string),
            min_warm: u32::try_from(min_warm).unwrap_or(u32::MAX),
            max_sandboxes,
            idle_timeout: idle_timeout.map(|span| span.0),
            concurrency: self.spec.calls_at_once(),
            when_idle: *when_idle,
            pausable: *pausable,
            ..Revision::default()
        }
    }
}
