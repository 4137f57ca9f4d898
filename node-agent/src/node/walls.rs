//! What the policy lets this node run, under which runtime, and where that may connect.

use std::{net::SocketAddr, time::Duration};

use corelane_model::{ContainerRuntime, NodePolicy, Revision};
use corelane_scheduler::{Placement, RevisionId};
use ipnet::IpNet;

use super::{Node, state::State};
use crate::common::{error::StartError, phase::Phase};

/// A runtime may be installed after the policy that names it.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// A node is not ready until runc works, so that is tried more often.
const RUNC_RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// What of the policy the node could not put in force.
#[derive(Default)]
pub(super) struct Problems {
    pub(super) runtime: Option<String>,
    is_runtime_checked: bool,
    pub(super) egress: Option<String>,
}

impl Node {
    /// Closes other agents to functions, on whatever port they listen.
    pub(crate) async fn close_to_functions(&self, peers: Vec<SocketAddr>) {
        if let Err(error) = self.0.runtime.close_peers(peers).await {
            tracing::error!("cannot close other agents to functions: {error}");
        }
    }

    pub(crate) async fn close_cluster(&self, ranges: Vec<IpNet>) -> corelane_sandbox::Result<()> {
        self.0.runtime.close_cluster(ranges).await
    }

    /// The slow part of a change of policy.
    pub(super) async fn raise_walls(&self, policy: &NodePolicy) -> Problems {
        let egress = self.0.runtime.set_egress(policy.egress.clone()).await;
        let egress = egress.inspect_err(|error| tracing::error!("cannot apply egress: {error}"));
        let known = {
            let state = self.0.state.lock();
            let is_known =
                state.problems.is_runtime_checked && state.policy.runtime == policy.runtime;
            is_known.then(|| state.problems.runtime.clone())
        };
        let runtime = match known {
            Some(known) => known,
            None => self.check(policy.runtime.as_ref()).await,
        };
        if let Some(problem) = &runtime {
            tracing::error!("no function will start: {problem}");
        }
        Problems {
            runtime,
            is_runtime_checked: true,
            egress: egress.err().map(|error| error.to_string()),
        }
    }

    /// `None` is runc.
    async fn check(&self, runtime: Option<&ContainerRuntime>) -> Option<String> {
        let cpus = self.0.state.lock().cpus.set(Placement::Shared);
        let Some(runtime) = runtime else {
            let error = Box::pin(self.0.runtime.check_runc(cpus)).await.err()?;
            return Some(format!("runc cannot start a sandbox: {error}"));
        };
        let error = Box::pin(self.0.runtime.check(runtime, cpus)).await.err()?;
        Some(format!("the runtime {runtime} is refused: {error}"))
    }

    /// Tries again, for ever, whatever could not be put in force.
    pub(crate) async fn mend_walls(self) {
        Phase::reached(&mut self.phase(), Phase::Warming).await;
        loop {
            let interval = match self.0.state.lock().runc_problem() {
                Some(_) => RUNC_RETRY_INTERVAL,
                None => RETRY_INTERVAL,
            };
            tokio::time::sleep(interval).await;
            let egress = self.0.runtime.retry_egress().await;
            let egress = egress.err().map(|error| error.to_string());
            let refused = self.update(|state| {
                state.has_news |= state.problems.egress != egress;
                state.problems.egress = egress;
                (state.problems.runtime.is_some()).then(|| state.policy.runtime.clone())
            });
            if let Some(runtime) = refused
                && self.check(runtime.as_ref()).await.is_none()
            {
                self.update(|state| {
                    if state.policy.runtime == runtime {
                        state.problems.runtime = None;
                        state.review_admission();
                    }
                });
            }
        }
    }
}

impl State {
    /// The node's own fault, unlike a problem with a runtime that the policy chose for all nodes.
    pub(super) fn runc_problem(&self) -> Option<&str> {
        (self.problems.runtime.as_deref()).filter(|_| self.policy.runtime.is_none())
    }

    /// Why the node may not run it, if it may not.
    pub(super) fn refusal_of(&self, revision: &Revision) -> Option<StartError> {
        let not_allowed = self.policy.refusal(revision).map(StartError::NotAllowed);
        not_allowed.or_else(|| {
            self.problems
                .runtime
                .clone()
                .map(StartError::RuntimeRefused)
        })
    }

    pub(super) fn is_refused(&self, id: RevisionId) -> bool {
        self.revisions
            .get(id)
            .is_some_and(|it| it.refusal.is_some())
    }

    pub(super) fn review_admission(&mut self) {
        self.has_news = true;
        for id in self.revisions.keys().collect::<Vec<_>>() {
            // Following up on one revision may retire another.
            let Some(deployed) = self.revisions.get(id) else {
                continue;
            };
            let refusal = self.refusal_of(&deployed.revision);
            if refusal == deployed.refusal {
                continue;
            }
            let function = self.functions.get(&deployed.key);
            let is_serving = function.is_some_and(|function| function.serving == id);
            self.revisions[id].refusal = refusal;
            if is_serving {
                self.keep_warm(id);
            }
            self.note_change(id);
        }
        self.check_ready();
    }
}
