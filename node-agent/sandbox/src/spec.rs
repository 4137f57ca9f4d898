use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use corelane_model::{ContainerRuntime, Mount};

use crate::{CpuSet, Error, Log, Result};

/// What to run. It has no `Debug`, because `env` and `mounts` hold secrets.
#[derive(Clone)]
pub struct Spec {
    /// Labels the container, for people who look at containerd.
    pub name: String,
    /// Replaces the image's `ENTRYPOINT` and `CMD`, as in a Pod.
    pub command: Vec<String>,
    /// Replaces the image's `CMD`.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub mounts: Vec<Mount>,
    /// Lets an image that asks for root have it, without capabilities, and write to its files.
    pub allow_root: bool,
    /// `None` is runc. Any other must have passed [`crate::Runtime::check`].
    pub runtime: Option<ContainerRuntime>,
    /// In bytes.
    pub memory: u64,
    /// Where it starts up.
    pub cpus: CpuSet,
    /// Ports on its loopback where we listen, from before its program runs.
    pub listen: Vec<u16>,
    pub log: Log,
}

impl Spec {
    /// Whether they differ only in what is applied just before the program runs.
    pub(crate) fn has_container_of(&self, other: &Self) -> bool {
        fn fixed(spec: &Spec) -> impl PartialEq {
            let mounts: Vec<_> = spec.mounts.iter().map(|mount| &mount.path).collect();
            let program = (&spec.name, &spec.command, &spec.args, &spec.env);
            (program, mounts, spec.allow_root, &spec.runtime, spec.memory)
        }
        fixed(self) == fixed(other)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        // runc would refuse these too, but its message quotes the value.
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(Error::Invalid(format!(
                    "the environment variable {name:?} needs a name without '=', and no NUL byte"
                )));
            }
        }
        self.mounts.iter().try_for_each(validate_mount)
    }
}

pub(crate) fn validate_mount(mount: &Mount) -> Result<()> {
    let path = &mount.path;
    let reserved = |dir| Path::new(path).starts_with(dir);
    if !path.strip_prefix('/').is_some_and(leads_down)
        || ["/proc", "/sys", "/dev"].into_iter().any(reserved)
    {
        return Err(Error::Invalid(format!(
            "cannot mount at {path:?}: use an absolute path outside /proc, /sys and /dev"
        )));
    }
    match mount.files.keys().find(|name| !leads_down(name)) {
        Some(name) => Err(Error::Invalid(format!(
            "the file name {name:?} leads out of its mount at {path}"
        ))),
        None => Ok(()),
    }
}

fn leads_down(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    !path.is_empty() && parts.all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
mod tests;
