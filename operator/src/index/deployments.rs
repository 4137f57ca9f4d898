//! What one agent is to be told of one function.

use std::sync::Arc;

use corelane_model::NodePolicy;

use super::{
    functions::{Function, Functions},
    key::Key,
    messages::Deployment,
    peers::Peers,
    tokens::Tokens,
    trials::Trials,
};

/// A view of the parts that have a say.
pub(super) struct Deployments<'a> {
    functions: &'a Functions,
    trials: &'a Trials,
    tokens: &'a Tokens,
    peers: &'a Peers,
}

impl<'a> Deployments<'a> {
    pub(super) fn new(
        functions: &'a Functions,
        trials: &'a Trials,
        tokens: &'a Tokens,
        peers: &'a Peers,
    ) -> Self {
        Self {
            functions,
            trials,
            tokens,
            peers,
        }
    }

    /// A node gets no revision that its policy refuses, and so none of that one's Secrets.
    pub(super) fn get(&self, key: &Key, node: &Key, policy: &NodePolicy) -> Option<Deployment> {
        let function = self.functions.get(key)?;
        if !function.is_served_under(policy) {
            return self.route_to(function);
        }
        let stable = function.stable().filter(|it| policy.admits(it));
        let latest = function.latest().filter(|it| policy.admits(it));
        let is_asked = self.trials.is_asked(node, key);
        let has_started = function.report_of(node).is_some_and(|it| it.started);
        let runs_something = has_started && function.stable().is_none();
        // With nothing to lose, a node takes calls before the trial is over.
        let untried = latest.filter(|_| !is_asked && !runs_something);
        let tokens = self.tokens.of(key);
        Some(Deployment {
            uid: function.uid().to_owned(),
            public: function.is_public(),
            stable: stable.or(untried).cloned(),
            candidate: latest.filter(|_| is_asked).cloned(),
            tokens: tokens.for_revisions(stable.into_iter().chain(latest).map(Arc::as_ref)),
            tokens_coming: tokens.are_coming(),
            pools: Vec::new(),
        })
    }

    /// All that a node needs to forward its calls to another pool.
    fn route_to(&self, function: &Function) -> Option<Deployment> {
        let pools = self.peers.pools().serving(function.revisions().next()?);
        (!pools.is_empty()).then(|| Deployment {
            public: function.is_public(),
            pools,
            ..Deployment::default()
        })
    }
}
