//! Fills a revision with what its Secrets and ConfigMaps hold.

use std::collections::{BTreeMap, BTreeSet};

use corelane_model::{Action, Mount, PORT, Protocol, Revision};

use super::{expand::expand, pull_secret};
use crate::{
    FunctionSpec, Invalid, Source, SourceKind, SourceRef,
    function::{self, EnvFrom, EnvVar, MountSpec},
};

/// Files grow by a third as they are encoded.
pub(super) const MAX_INPUTS: usize = 750 << 10;
pub(super) const TOO_LARGE: &str = "command, args, env, mounts and code may hold 750Ki in all";

pub(super) struct Resolver<'a> {
    lookup: &'a dyn Fn(&SourceRef) -> Option<&'a Source>,
    /// Bytes left. Counted on the way, since $(NAME) can double a value at each step.
    room: usize,
    salts: BTreeSet<&'a str>,
    revision: Revision,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(
        revision: Revision,
        lookup: &'a dyn Fn(&SourceRef) -> Option<&'a Source>,
    ) -> Self {
        Self {
            lookup,
            room: MAX_INPUTS,
            salts: BTreeSet::new(),
            revision,
        }
    }

    /// Also gives the salts of the Secrets that it read.
    pub(super) fn resolve(
        mut self,
        spec: &FunctionSpec,
    ) -> Result<(Revision, BTreeSet<&'a str>), Invalid> {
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
        Ok((self.revision, self.salts))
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
            code,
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
