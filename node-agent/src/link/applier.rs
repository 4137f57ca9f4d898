//! Applies what the operator sends.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
};

use anyhow::{Context, Result, bail};
use corelane_model::Revision;
use corelane_proto::control::{Config, Deployment, Digest};
use tokio::sync::{mpsc, watch};
use tonic::Streaming;

use super::{config, lookups};
use crate::{common::call::namespace_of, ingress::Access, node::Node};

/// It outlasts a stream.
pub(super) struct Applier {
    node: Node,
    access: Access,
    /// The policy in force, as it arrived.
    policy: watch::Sender<Option<Vec<u8>>>,
    /// How many functions each has, on any node.
    namespaces: watch::Sender<HashMap<String, usize>>,
    /// By function.
    uids: HashMap<String, String>,
    has_closed_cluster: bool,
    /// Functions' private images, while those that 0.1.0 left named are yet to be removed.
    private_images: Option<Vec<String>>,
}

impl Applier {
    pub(super) fn new(node: Node, access: Access, follows_first_release: bool) -> Self {
        Self {
            node,
            access,
            policy: watch::Sender::new(None),
            namespaces: watch::Sender::default(),
            uids: HashMap::new(),
            has_closed_cluster: false,
            private_images: follows_first_release.then(Vec::new),
        }
    }

    pub(super) fn policy(&self) -> watch::Receiver<Option<Vec<u8>>> {
        self.policy.subscribe()
    }

    pub(super) fn namespaces(&self) -> watch::Receiver<HashMap<String, usize>> {
        self.namespaces.subscribe()
    }

    pub(super) async fn follow(
        &mut self,
        mut configs: Streaming<Config>,
        answers: mpsc::Sender<Digest>,
    ) -> Result<Infallible> {
        let mut unconfirmed: HashSet<_> = self.uids.keys().cloned().collect();
        let mut pool = String::new();
        while let Some(mut config) = configs.message().await? {
            if let Some(json) = config.cluster_ranges {
                let ranges = serde_json::from_slice(&json).context("unreadable ranges")?;
                match self.node.runtime().close_cluster(ranges).await {
                    Ok(()) => self.has_closed_cluster = true,
                    // The node tries again by itself, and reports it.
                    Err(error) if self.has_closed_cluster => tracing::error!("{error}"),
                    Err(error) => bail!("no function may run while the cluster is open: {error}"),
                }
            }
            if let Some(json) = config.policy {
                match config::policy(&json) {
                    Ok(policy) => {
                        self.node.set_policy(policy).await;
                        self.policy.send_replace(Some(json));
                    }
                    Err(error) => tracing::error!("keeping the last policy: {error}"),
                }
            }
            if let Some(membership) = config.membership {
                pool.clone_from(&membership.pool);
                self.node.peers().follow_membership(membership).await;
            }
            lookups::start(&self.node, config.lookups, &answers);
            for (key, deployment) in config.functions {
                unconfirmed.remove(&key);
                let former = self.uids.insert(key.clone(), deployment.uid.clone());
                self.count_host(&key, former.is_none().into());
                let is_new = former.is_some_and(|uid| uid != deployment.uid);
                if let Some(images) = &mut self.private_images {
                    images.extend(private_images(&deployment));
                }
                self.deploy(&key, deployment, is_new, &pool);
            }
            if config.complete {
                config.removed.extend(unconfirmed.drain());
            }
            for key in config.removed {
                if self.uids.remove(&key).is_some() {
                    self.count_host(&key, -1);
                }
                self.access.set_public(&key, false);
                self.node.peers().set_elsewhere(&key, Vec::new());
                self.node.remove(&key);
            }
            if config.complete {
                if let Some(images) = self.private_images.take()
                    && let Err(error) = self.node.runtime().remove_unmarked_images(&images).await
                {
                    tracing::error!(
                        "Pods may still run the private images that 0.1.0 pulled: {error}"
                    );
                }
                self.node.mark_configured();
            }
        }
        bail!("it closed the stream")
    }

    /// Counts a function that the node has heard of, wherever it runs, or one that has gone.
    fn count_host(&self, function: &str, change: isize) {
        let namespace = namespace_of(function);
        self.namespaces.send_if_modified(|counts| {
            let known = counts.len();
            let count = counts.entry(namespace.to_owned()).or_default();
            *count = count.saturating_add_signed(change);
            if *count == 0 {
                counts.remove(namespace);
            }
            counts.len() != known
        });
    }

    fn deploy(&self, key: &str, mut deployment: Deployment, is_new: bool, own_pool: &str) {
        self.access.set_public(key, deployment.public);
        if is_new {
            self.node.remove(key);
        }
        if !deployment.pools.is_empty() {
            self.node.peers().set_elsewhere(key, deployment.pools);
            return self.node.withdraw(key);
        }
        let tokens = serde_json::from_slice(&deployment.tokens).unwrap_or_default();
        (self.node).set_tokens(key, tokens, deployment.tokens_coming);
        let (rollout, is_partial) = config::rollout(&deployment.rollout);
        self.node.deploy(key, rollout);
        if is_partial {
            // The cause might quote a Secret.
            tracing::error!("{key}: this agent is too old for a revision of it");
            // A newer agent beside it may not be.
            deployment.pools.push(own_pool.to_owned());
        }
        self.node.peers().set_elsewhere(key, deployment.pools);
    }
}

fn private_images(deployment: &Deployment) -> impl Iterator<Item = String> + use<> {
    let (rollout, _) = config::rollout(&deployment.rollout);
    let revisions = rollout.stable.into_iter().chain(rollout.candidate);
    revisions.filter_map(|Revision { image, auth, .. }| auth.map(|_| image))
}
