//! Reads the YAML that kubectl would apply, for a node without Kubernetes.

mod data;
mod document;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use corelane_model::{
    NodePolicy, Revision,
    registry::OCI,
    yaml::{self, Error},
};
use serde_json::Value;

use self::document::{Document, Resource};
use crate::{Declared, FunctionPolicySpec, Source, SourceRef, fields::Image};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifests {
    pub policy: NodePolicy,
    /// In the order of their keys.
    pub functions: Vec<Revision>,
    /// The keys of those with `access: Public`.
    pub public: BTreeSet<String>,
    /// What has no effect without a cluster, for the log.
    pub notes: Vec<String>,
}

/// Each path is a file, or a folder of `.yaml`, `.yml` and `.json` files.
pub fn load(paths: &[PathBuf]) -> Result<Manifests, Error> {
    let files = yaml::list(paths)?;
    let mut found = Found::default();
    for file in &files {
        for (i, value) in yaml::read(file)?.into_iter().enumerate() {
            found.add(file, &format!("document {}", i + 1), value)?;
        }
    }
    let (policy, mut functions) = (found.choose_policy(), found.resolve_functions()?);
    for function in &mut functions {
        let key = function.key();
        found.notes.extend(function.tokens.drain(..).map(|token| {
            let path = token.path;
            format!("Function {key}: skipped the token at {path}, which needs a cluster")
        }));
    }
    let public = (found.functions.values().zip(&functions))
        .filter(|(declared, _)| declared.is_public())
        .map(|(_, revision)| revision.key())
        .collect();
    Ok(Manifests {
        policy,
        functions,
        public,
        notes: found.notes,
    })
}

#[derive(Default)]
struct Found<'a> {
    /// The file of each resource, by its title, such as `Function media/thumbnail`.
    files: HashMap<String, &'a Path>,
    functions: BTreeMap<String, Declared>,
    policies: BTreeMap<String, FunctionPolicySpec>,
    sources: HashMap<SourceRef, Source>,
    notes: Vec<String>,
}

impl<'a> Found<'a> {
    fn add(&mut self, file: &'a Path, position: &str, value: Value) -> Result<(), Error> {
        let Document { title, resource } =
            Document::parse(position, value).map_err(|problem| Error::new(file, problem))?;
        match resource {
            Resource::List(items) => {
                for (i, item) in items.into_iter().enumerate() {
                    self.add(file, &format!("{position}, item {}", i + 1), item)?;
                }
                return Ok(());
            }
            Resource::Other => {
                let note = Error::new(file, format!("skipped {title}, which needs a cluster"));
                self.notes.push(note.to_string());
                return Ok(());
            }
            Resource::Function(mut function) => {
                if let Some(layout) = function.oci_layout() {
                    let layout = yaml::beside(file, layout)?;
                    function.spec.image = Image(format!("{OCI}{}", layout.display()));
                }
                self.functions.insert(title.clone(), *function);
            }
            Resource::Policy(name, spec) => drop(self.policies.insert(name, *spec)),
            Resource::Source(reference, source) => drop(self.sources.insert(reference, source)),
        }
        match self.files.insert(title.clone(), file) {
            None => Ok(()),
            Some(first) => {
                let problem = format!("{title} is already defined in {}", first.display());
                Err(Error::new(file, problem))
            }
        }
    }

    fn choose_policy(&mut self) -> NodePolicy {
        let no_labels = BTreeMap::new();
        let selecting = self
            .policies
            .iter()
            .filter(|(_, it)| it.selects(&no_labels));
        let chosen = selecting.min_by_key(|(name, spec)| spec.precedence(name));
        for (name, spec) in &self.policies {
            let why = match chosen {
                Some((winner, _)) if winner == name => continue,
                Some((winner, _)) if spec.selects(&no_labels) => format!("{winner} comes first"),
                _ => "it has a nodeSelector, and a standalone node has no labels".into(),
            };
            self.notes
                .push(format!("skipped FunctionPolicy {name}: {why}"));
        }
        let Some((_, spec)) = chosen else {
            return NodePolicy::default();
        };
        self.notes.extend(spec.services().map(|service| {
            format!("egress.allow: the Service {service} needs a cluster; give its address instead")
        }));
        spec.resolve(|_| Vec::new())
    }

    fn resolve_functions(&self) -> Result<Vec<Revision>, Error> {
        let resolve = |(title, function): (&String, &Declared)| {
            let revision = function.resolve(&|reference| self.sources.get(reference));
            revision.map_err(|invalid| Error::new(self.files[title], format!("{title}: {invalid}")))
        };
        self.functions.iter().map(resolve).collect()
    }
}
