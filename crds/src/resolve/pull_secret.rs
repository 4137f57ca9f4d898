//! Finds an image's credentials in a Docker config, as the kubelet does.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use corelane_model::{
    RegistryAuth,
    registry::{canonical, host_matches, is_under, split},
};
use serde::Deserialize;

use crate::Source;

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    username: String,
    password: String,
    auth: String,
}

/// An error completes the sentence "the Secret NAME …", and quotes nothing.
pub(super) fn find(secret: &Source, image: &str) -> Result<Option<RegistryAuth>, &'static str> {
    let entries = match [".dockerconfigjson", ".dockercfg"].map(|key| secret.data.get(key)) {
        [Some(json), _] => serde_json::from_slice(json).map(|config: DockerConfig| config.auths),
        [_, Some(json)] => serde_json::from_slice(json),
        _ => return Err("has no key .dockerconfigjson"),
    };
    let entries =
        entries.map_err(|_| "is not a Docker config: JSON with registries under auths")?;
    let (registry, path) = split(image);
    let matching = entries.into_iter().filter_map(|(scope, entry)| {
        let (host, prefix) = scope_of(&scope);
        let matches = host_matches(host, registry) && is_under(path, prefix);
        matches.then_some(((prefix.len(), !host.contains('*')), entry))
    });
    let closest = matching.max_by_key(|(closeness, _)| *closeness);
    closest.map(|(_, entry)| entry.credentials()).transpose()
}

impl Entry {
    fn credentials(self) -> Result<RegistryAuth, &'static str> {
        let (username, password) = match self.auth.is_empty() {
            true => (self.username, self.password),
            false => decode(&self.auth).ok_or("has an auth that is not USER:PASSWORD in base64")?,
        };
        Ok(RegistryAuth { username, password })
    }
}

fn decode(auth: &str) -> Option<(String, String)> {
    let pair = STANDARD_NO_PAD
        .decode(auth.trim().trim_end_matches('='))
        .ok()?;
    let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some((username.into(), password.into()))
}

/// The host and path of a key such as `https://index.docker.io/v1/`.
fn scope_of(key: &str) -> (&str, &str) {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = ["v1", "v2"]
        .iter()
        .find(|api| is_under(path, api))
        .map_or(path, |api| &path[api.len()..]);
    (canonical(host), path.trim_matches('/'))
}
