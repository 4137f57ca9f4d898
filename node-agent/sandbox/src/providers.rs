//! Short-lived registry credentials, from the kubelet's credential provider plugins.

mod cache;
mod config;
#[cfg(test)]
mod fuzz;
mod pattern;
mod plugin;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use corelane_model::{RegistryAuth, registry::repository};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

pub use self::config::ProviderPaths;
use self::{cache::Cache, config::Provider, plugin::Auth};
use crate::{Error, Result, threads::blocking};

pub struct CredentialProviders {
    paths: ProviderPaths,
    /// Read at first use, since not every node of a DaemonSet need have any.
    plugins: OnceCell<Vec<Plugin>>,
}

struct Plugin {
    provider: Provider,
    cache: Mutex<Cache>,
    /// Pulls that arrive together share one run, if its answer may be kept.
    running: tokio::sync::Mutex<()>,
}

/// What the providers have for one image.
#[derive(Default)]
pub(crate) struct Found {
    /// To be tried in this order.
    pub(crate) credentials: Vec<RegistryAuth>,
    /// Why there may be none that works. Functions' authors read these.
    pub(crate) problems: Vec<String>,
}

impl CredentialProviders {
    pub fn new(paths: ProviderPaths) -> Self {
        let plugins = OnceCell::new();
        Self { paths, plugins }
    }

    /// Says what is wrong with the configuration, if anything is.
    pub async fn check(&self) -> Result<()> {
        self.plugins().await.map(drop)
    }

    /// Fails unless one of them has credentials for the image.
    pub async fn vouch_for(&self, image: &str) -> Result<(), String> {
        let found = self.find(image).await;
        match found.credentials.is_empty() {
            true => Err(found.problems.join("; ")),
            false => Ok(()),
        }
    }

    pub(crate) async fn find(&self, image: &str) -> Found {
        let repository = &repository(image).0;
        let (mut scoped, mut problems) = (Vec::new(), Vec::new());
        let plugins = self.plugins().await.unwrap_or_else(|error| {
            tracing::warn!("{error}");
            problems.push("the node cannot read its credential providers".to_owned());
            &[]
        });
        for plugin in plugins.iter().filter(|it| it.provider.serves(repository)) {
            let name = &plugin.provider.name;
            match plugin.ask(&self.paths, repository).await {
                Ok(auth) => scoped.extend(Auth::clone(&auth)),
                // What a plugin prints is about the node, and so not for tenants.
                Err(cause) => {
                    tracing::warn!("the credential provider {name} failed: {cause}");
                    problems.push(format!(
                        "the credential provider {name} failed, and the agent's log says why"
                    ));
                }
            }
        }
        let credentials = pattern::closest_first(scoped, repository);
        if credentials.is_empty() && problems.is_empty() {
            problems.push("no credential provider of the node has credentials for it".to_owned());
        }
        Found {
            credentials,
            problems,
        }
    }

    async fn plugins(&self) -> Result<&[Plugin]> {
        let plugin = |provider| Plugin {
            provider,
            cache: Mutex::default(),
            running: Default::default(),
        };
        let paths = self.paths.clone();
        let load = || blocking(move || config::load(&paths).map_err(Error::Invalid));
        let load = async || Ok::<_, Error>(load().await?.into_iter().map(plugin).collect());
        Ok(self.plugins.get_or_try_init(load).await?)
    }
}

impl std::fmt::Debug for CredentialProviders {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(f)
    }
}

impl Plugin {
    async fn ask(&self, paths: &ProviderPaths, repository: &str) -> Result<Arc<Auth>, String> {
        let cached = || self.cache.lock().get(repository, Instant::now());
        if let Some(auth) = cached() {
            return Ok(auth);
        }
        let _running = self.running.lock().await;
        if let Some(auth) = cached() {
            return Ok(auth);
        }
        let answer = plugin::run(&self.provider, paths, repository).await?;
        Ok(self.cache.lock().keep(repository, answer, Instant::now()))
    }
}
