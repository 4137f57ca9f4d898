//! The kubelet's CredentialProviderConfig. Fields that a later kubelet adds are ignored.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use corelane_model::{parse_duration, yaml};
use serde::{Deserialize, Deserializer, de::Error};

use super::pattern;

const KIND: &str = "CredentialProviderConfig";
const PLUGIN_GROUP: &str = "credentialprovider.kubelet.k8s.io";
/// They differ in nothing that we use.
const VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];

/// Where the kubelet's configuration and plugins are.
#[derive(Clone, Debug)]
pub struct ProviderPaths {
    pub config: PathBuf,
    pub bin_dir: PathBuf,
    /// A process whose files and network the paths and the plugins use, in place of ours.
    pub host_pid: Option<u32>,
}

#[derive(Deserialize)]
struct Config {
    kind: String,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Provider {
    pub(super) name: String,
    pub(super) api_version: String,
    match_images: Vec<String>,
    pub(super) default_cache_duration: GoDuration,
    #[serde(default)]
    pub(super) args: Vec<String>,
    #[serde(default)]
    pub(super) env: Vec<Variable>,
    #[serde(default)]
    token_attributes: TokenAttributes,
}

#[derive(Deserialize)]
pub(super) struct Variable {
    pub(super) name: String,
    #[serde(default)]
    pub(super) value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TokenAttributes {
    require_service_account: bool,
}

#[derive(Clone, Copy)]
pub(super) struct GoDuration(pub(super) Duration);

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match String::deserialize(from)?.as_str() {
            "0" => Ok(Self(Duration::ZERO)),
            text => parse_duration(text).map(Self).map_err(D::Error::custom),
        }
    }
}

impl Provider {
    /// One that needs a pod's token is passed over, as the kubelet does for a static pod.
    pub(super) fn serves(&self, repository: &str) -> bool {
        !self.token_attributes.require_service_account
            && (self.match_images.iter()).any(|it| pattern::matches(it, repository))
    }

    fn check(&self) -> Result<(), String> {
        let (name, api_version) = (&self.name, &self.api_version);
        if name.contains(['/', ' ']) || ["", ".", ".."].contains(&name.as_str()) {
            return Err(format!("the provider {name:?} must be named as its file"));
        }
        match api_version.split_once('/') {
            Some((PLUGIN_GROUP, version)) if VERSIONS.contains(&version) => Ok(()),
            _ => Err(format!(
                "the provider {name} must have the apiVersion {PLUGIN_GROUP}/v1, not {api_version:?}"
            )),
        }
    }
}

/// The configuration is a file, or a folder of them.
pub(super) fn load(paths: &ProviderPaths) -> Result<Vec<Provider>, String> {
    let failed = |cause| format!("cannot read the credential providers: {cause}");
    let documents = yaml::documents(&as_we_see_it(&paths.config, paths.host_pid));
    let mut providers = Vec::new();
    for (file, document) in documents.map_err(|error| failed(error.to_string()))? {
        let in_file = |cause: String| failed(format!("{}: {cause}", file.display()));
        providers.extend(parse(document).map_err(in_file)?);
    }
    Ok(providers)
}

pub(super) fn parse(document: serde_json::Value) -> Result<Vec<Provider>, String> {
    let config: Config = serde_json::from_value(document).map_err(|error| error.to_string())?;
    if config.kind != KIND {
        return Err(format!("its kind must be {KIND}"));
    }
    config.providers.iter().try_for_each(Provider::check)?;
    Ok(config.providers)
}

fn as_we_see_it(path: &Path, host_pid: Option<u32>) -> PathBuf {
    match host_pid {
        Some(pid) => format!("/proc/{pid}/root/{}", path.display()).into(),
        None => path.to_owned(),
    }
}
