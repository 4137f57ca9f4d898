use std::collections::BTreeMap;

use corelane_model::sha256;
use serde::Deserialize;

use crate::{Error, Result, Spec};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The parts of an image's configuration that we use. Builders write `null`
/// for any that they leave out.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct ImageConfig {
    pub(crate) architecture: Option<String>,
    config: Option<Defaults>,
    pub(crate) rootfs: RootFs,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Defaults {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
    user: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct RootFs {
    pub(crate) diff_ids: Vec<String>,
}

impl ImageConfig {
    /// The name of each layer's snapshot, which covers the layers below it too.
    pub(crate) fn chain_ids(&self) -> Vec<String> {
        let mut chain: Vec<String> = Vec::new();
        for diff_id in &self.rootfs.diff_ids {
            chain.push(match chain.last() {
                Some(below) => {
                    format!("sha256:{}", sha256(format!("{below} {diff_id}").as_bytes()))
                }
                None => diff_id.clone(),
            });
        }
        chain
    }

    /// Combines the image's command with the function's, as a Pod does.
    pub(crate) fn command_line(&self, spec: &Spec) -> Result<Vec<String>> {
        let entrypoint = self.default_list(|defaults| &defaults.entrypoint);
        let cmd = self.cmd();
        let line = match (&spec.command[..], &spec.args[..]) {
            ([], []) => [entrypoint, cmd].concat(),
            ([], args) => [entrypoint, args].concat(),
            (command, args) => [command, args].concat(),
        };
        if line.is_empty() {
            let problem = "the image has no ENTRYPOINT or CMD, so the function needs a `command`";
            return Err(Error::Invalid(problem.to_owned()));
        }
        Ok(line)
    }

    /// The function's variables, over the image's, over a default `PATH`.
    pub(crate) fn environment<'a>(&'a self, spec: &'a Spec) -> BTreeMap<&'a str, &'a str> {
        let mut env = BTreeMap::from([("PATH", DEFAULT_PATH)]);
        let of_image = self.default_list(|defaults| &defaults.env);
        let of_image = of_image.iter().filter_map(|entry| entry.split_once('='));
        env.extend(of_image.filter(|(name, _)| !name.is_empty()));
        env.extend(spec.env.iter().map(|(name, value)| (&**name, &**value)));
        env
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        let mut entries = self.default_list(|defaults| &defaults.env).iter().rev();
        entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn cmd(&self) -> &[String] {
        self.default_list(|defaults| &defaults.cmd)
    }

    pub(crate) fn working_dir(&self) -> String {
        let dir = self.config.as_ref().and_then(|c| c.working_dir.as_deref());
        format!("/{}", dir.unwrap_or_default().trim_start_matches('/'))
    }

    pub(crate) fn user(&self) -> &str {
        let user = self.config.as_ref().and_then(|c| c.user.as_deref());
        user.unwrap_or_default()
    }

    fn default_list(&self, field: fn(&Defaults) -> &Option<Vec<String>>) -> &[String] {
        let list = self.config.as_ref().and_then(|c| field(c).as_deref());
        list.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
