//! Turns a Function and the Secrets and ConfigMaps that it names into a revision.

mod expand;
mod pull_secret;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use self::expand::expand;
pub use self::source::{Source, SourceKind, SourceRef};
use crate::{
    Action, FunctionSpec, Invalid, Mount, Protocol, Revision,
    fields::OCI,
    function::{self, EnvFrom, EnvVar, MountSpec},
    invalid::ensure,
    revision::short_hash,
};

/// Where functions listen.
pub const PORT: u16 = 8080;

/// A new value makes a new revision, and so looks the image up again.
const RESTART_ANNOTATION: &str = "corelane.dev/restartedAt";

/// The operator keeps each working revision in a Secret, which holds 1Mi. Files grow by a third.
const MAX_INPUTS: usize = 750 << 10;
const MAX_ENCODED: usize = 1020 << 10;
const TOO_LARGE: &str = "command, args, env, mounts and code may hold 750Ki in all";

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
        let mut resolver = Resolver {
            lookup,
            room: MAX_INPUTS,
            salts: BTreeSet::new(),
            revision: Revision {
                namespace: self.namespace.clone(),
                name: self.name.clone(),
                image: spec.image.to_string(),
                memory: spec.memory.0,
                readiness_path: spec.readiness_path.as_ref().map(ToString::to_string),
                concurrency: spec.calls_at_once(),
                when_idle: spec.when_idle,
                service_account: spec.service_account().to_owned(),
                ..Revision::default()
            },
        };
        resolver.resolve(spec)?;

        let revision = resolver.revision;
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
            resolver.salts,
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

struct Resolver<'a> {
    lookup: &'a dyn Fn(&SourceRef) -> Option<&'a Source>,
    /// Bytes left. Counted on the way, since $(NAME) can double a value at each step.
    room: usize,
    salts: BTreeSet<&'a str>,
    revision: Revision,
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, spec: &FunctionSpec) -> Result<(), Invalid> {
        let at = |list: &'static str, i: usize| {
            move |message: String| Invalid::new(format!("spec.{list}[{i}]"), message)
        };
        for (i, from) in spec.env_from.iter().enumerate() {
            self.add_env_from(from).map_err(at("envFrom", i))?;
        }
        for (i, variable) in spec.env.iter().enumerate() {
            self.add_env(variable).map_err(at("env", i))?;
        }
        for (i, word) in spec.command.iter().enumerate() {
            let word = self.expand(word).map_err(at("command", i))?;
            self.revision.command.push(word);
        }
        for (i, word) in spec.args.iter().enumerate() {
            let word = self.expand(word).map_err(at("args", i))?;
            self.revision.args.push(word);
        }
        for (i, mount) in spec.mounts.iter().enumerate() {
            self.add_mount(mount).map_err(at("mounts", i))?;
        }
        for (i, secret) in spec.image_pull_secrets.iter().enumerate() {
            self.add_auth(&secret.name)
                .map_err(at("imagePullSecrets", i))?;
        }
        self.revision.protocol = match spec.protocol {
            function::Protocol::Http => Protocol::Http,
            function::Protocol::Lambda => Protocol::Lambda,
            function::Protocol::OpenWhisk => {
                let at_code = |message| Invalid::new("spec.openWhisk.code", message);
                Protocol::OpenWhisk(self.action(spec).map_err(at_code)?)
            }
        };
        Ok(())
    }

    fn action(&mut self, spec: &FunctionSpec) -> Result<Action, String> {
        let code = match spec.action_code() {
            Some(to) => self.value(SourceKind::ConfigMap, &to.name, &to.key, to.optional)?,
            None => None,
        };
        let code = code.cloned().unwrap_or_default();
        self.spend(code.len())?;
        let main = spec.open_whisk.as_ref().and_then(|it| it.main.as_deref());
        Ok(Action {
            main: main.unwrap_or("main").to_owned(),
            code: ByteString(code),
        })
    }

    fn add_env_from(&mut self, from: &EnvFrom) -> Result<(), String> {
        let Some((kind, to)) = from.source() else {
            return Ok(());
        };
        let source = self.source(kind, &to.name, to.optional)?;
        for (key, value) in source.iter().flat_map(|source| &source.data) {
            let name = format!("{}{key}", from.prefix.as_deref().unwrap_or_default());
            if name != "PORT" {
                self.set_env(name, value, kind)?;
            }
        }
        Ok(())
    }

    fn add_env(&mut self, variable: &EnvVar) -> Result<(), String> {
        let name = variable.name.to_string();
        let Some((kind, to)) = variable.source() else {
            let value = self.expand(variable.value.as_deref().unwrap_or_default())?;
            self.revision.env.insert(name, value);
            return Ok(());
        };
        match self.value(kind, &to.name, &to.key, to.optional)? {
            Some(value) => self.set_env(name, value, kind),
            None => Ok(()),
        }
    }

    fn set_env(&mut self, name: String, value: &[u8], kind: SourceKind) -> Result<(), String> {
        self.spend(name.len() + value.len())?;
        let text = str::from_utf8(value)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| format!("the value for {name} is binary: mount it instead"))?;
        if kind == SourceKind::Secret {
            self.revision.secret_values.insert(text.into());
        }
        self.revision.env.insert(name, text.into());
        Ok(())
    }

    fn expand(&mut self, text: &str) -> Result<String, String> {
        if text.contains('\0') {
            return Err("must not hold a NUL character".into());
        }
        let port = PORT.to_string();
        let variable = |name: &str| match name {
            "PORT" => Some(port.as_str()),
            _ => self.revision.env.get(name).map(String::as_str),
        };
        let expanded = expand(text, variable, self.room).ok_or(TOO_LARGE)?;
        self.spend(expanded.len())?;
        Ok(expanded)
    }

    fn add_mount(&mut self, mount: &MountSpec) -> Result<(), String> {
        if let Some(token) = &mount.service_account_token {
            let token = token.resolve(&mount.path, &self.revision.service_account);
            self.revision.tokens.push(token);
        }
        let Some((kind, to)) = mount.source() else {
            return Ok(());
        };
        let mut files = BTreeMap::new();
        if to.items.is_empty() {
            let source = self.source(kind, &to.name, to.optional)?;
            files.extend(source.iter().flat_map(|source| &source.data));
        }
        for item in to.items.iter() {
            let value = self.value(kind, &to.name, &item.key, to.optional)?;
            files.extend(value.map(|value| (&item.path.0, value)));
        }
        self.spend(
            files
                .iter()
                .map(|(name, file)| name.len() + file.len())
                .sum(),
        )?;
        let owned = |(name, file): (&String, &Vec<u8>)| (name.clone(), file.clone());
        self.revision.mounts.push(Mount {
            path: mount.path.to_string(),
            files: files.into_iter().map(owned).collect(),
            secret: kind == SourceKind::Secret,
        });
        Ok(())
    }

    fn add_auth(&mut self, name: &str) -> Result<(), String> {
        if let Some(secret) = self.source(SourceKind::Secret, name, false)?
            && self.revision.auth.is_none()
        {
            self.revision.auth = pull_secret::find(secret, &self.revision.image)
                .map_err(|problem| format!("the Secret {name} {problem}"))?;
        }
        Ok(())
    }

    fn source(
        &mut self,
        kind: SourceKind,
        name: &str,
        optional: bool,
    ) -> Result<Option<&'a Source>, String> {
        let reference = SourceRef::new(kind, &self.revision.namespace, name);
        let source = (self.lookup)(&reference);
        if source.is_none() && !optional {
            return Err(format!("the {reference} does not exist"));
        }
        self.salts
            .extend(source.and_then(|source| source.salt.as_deref()));
        Ok(source)
    }

    fn value(
        &mut self,
        kind: SourceKind,
        name: &str,
        key: &str,
        optional: bool,
    ) -> Result<Option<&'a Vec<u8>>, String> {
        let source = self.source(kind, name, optional)?;
        match source.and_then(|source| source.data.get(key)) {
            None if !optional => Err(format!("the {kind:?} {name} has no key {key}")),
            value => Ok(value),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.room = self.room.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }
}
