//! Applies what the operator sends.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
};

use anyhow::{Result, bail};
use corelane_proto::control::{Config, Deployment, Digest};
use tokio::sync::mpsc;
use tonic::Streaming;

use super::{Link, config, lookups};

impl Link {
    pub(super) async fn listen(
        &self,
        mut configs: Streaming<Config>,
        uids: &mut HashMap<String, String>,
        answers: mpsc::Sender<Digest>,
    ) -> Result<Infallible> {
        let mut unconfirmed: HashSet<_> = uids.keys().cloned().collect();
        let mut pool = String::new();
        while let Some(mut config) = configs.message().await? {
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
                self.node.follow_membership(membership).await;
            }
            lookups::start(&self.node, config.lookups, &answers);
            for (key, deployment) in config.functions {
                unconfirmed.remove(&key);
                let former = uids.insert(key.clone(), deployment.uid.clone());
                self.count_host(&key, former.is_none().into());
                let is_new = former.is_some_and(|uid| uid != deployment.uid);
                self.deploy(&key, deployment, is_new, &pool);
            }
            if config.complete {
                config.removed.extend(unconfirmed.drain());
            }
            for key in config.removed {
                if uids.remove(&key).is_some() {
                    self.count_host(&key, -1);
                }
                self.access.set_public(&key, false);
                self.node.set_elsewhere(&key, Vec::new());
                self.node.remove(&key);
            }
            if config.complete {
                self.node.mark_configured();
            }
        }
        bail!("it closed the stream")
    }

    fn deploy(&self, key: &str, mut deployment: Deployment, is_new: bool, own_pool: &str) {
        self.access.set_public(key, deployment.public);
        if is_new {
            self.node.remove(key);
        }
        if !deployment.pools.is_empty() {
            self.node.set_elsewhere(key, deployment.pools);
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
        self.node.set_elsewhere(key, deployment.pools);
    }
}
