//! Turns a Function and the Secrets and ConfigMaps that it names into a revision.

mod expand;
mod pull_secret;
mod resolver;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use corelane_model::{Revision, check_execve, registry::OCI, short_hash};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use self::resolver::{Resolver, TOO_LARGE};
pub use self::source::{Source, SourceKind, SourceRef};
use crate::{
    FunctionSpec, Invalid,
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
        let spec = &self.spec;
        let plain = Revision {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            image: spec.image.to_string(),
            memory: spec.memory.0,
            readiness_path: spec.readiness_path.as_ref().map(ToString::to_string),
            concurrency: spec.calls_at_once(),
            when_idle: spec.when_idle,
            service_account: spec.service_account().to_owned(),
            ..Revision::default()
        };
        let (revision, salts) = Resolver::new(plain, lookup).resolve(spec)?;
        // Only now, since a later entry may replace a variable.
        let words = revision.command.iter().chain(&revision.args);
        let env = revision.env.iter().map(|(name, value)| (&**name, &**value));
        check_execve(words.map(String::as_str), env).map_err(|why| Invalid::new("spec", why))?;
        // Spelled out, since an id that changed with a release would roll every function out anew.
        let encoded = json!([
            [&revision.namespace, &revision.name, &revision.image],
            [&revision.command, &revision.args],
            [&self.uid, &self.restarted_at],
            revision.memory,
            // A shorter one can break every later start, so it needs a proof too.
            spec.startup_timeout.0,
            revision.auth,
            revision.env,
            revision.secret_values,
            revision.mounts,
            revision.service_account,
            revision.tokens,
            revision.readiness_path,
            revision.concurrency,
            revision.when_idle,
            revision.protocol,
            salts,
        ])
        .to_string();
        ensure(encoded.len() <= MAX_ENCODED, "spec", TOO_LARGE)?;
        let max_sandboxes = spec.max_sandboxes.map(|count| count.0);
        let min_warm = spec.min_warm.0.min(max_sandboxes.unwrap_or(usize::MAX));
        Ok(Revision {
            id: short_hash(&encoded),
            timeout: spec.timeout.0,
            startup_timeout: spec.startup_timeout.0,
            min_warm: u32::try_from(min_warm).unwrap_or(u32::MAX),
            max_sandboxes,
            idle_timeout: spec.idle_timeout.map(|span| span.0),
            pausable: spec.pausable,
            ..revision
        })
    }
}
