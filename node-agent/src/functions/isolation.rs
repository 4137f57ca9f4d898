//! What of the policy's isolation is in force, and so what this node may run.

use std::time::Duration;

use corelane_model::{ContainerRuntime, NodePolicy, Revision};

use crate::common::error::StartError;

/// A runtime may be installed after the policy that names it.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// A node is not ready until runc works, so that is tried more often.
const RUNC_RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Isolation {
    /// `None` until the first policy.
    runtime: Option<RuntimeCheck>,
    egress_problem: Option<String>,
}

struct RuntimeCheck {
    /// `None` is runc.
    runtime: Option<ContainerRuntime>,
    problem: Option<String>,
}

impl Isolation {
    pub(crate) fn has_checked(&self, runtime: Option<&ContainerRuntime>) -> bool {
        (self.runtime.as_ref()).is_some_and(|it| it.runtime.as_ref() == runtime)
    }

    pub(crate) fn note_check(
        &mut self,
        runtime: Option<ContainerRuntime>,
        outcome: Result<(), String>,
    ) {
        let problem = outcome.err().map(|error| match &runtime {
            Some(runtime) => format!("the runtime {runtime} is refused: {error}"),
            None => format!("runc cannot start a sandbox: {error}"),
        });
        self.runtime = Some(RuntimeCheck { runtime, problem });
    }

    /// Says whether that is a change.
    pub(crate) fn note_egress(&mut self, outcome: Result<(), String>) -> bool {
        std::mem::replace(&mut self.egress_problem, outcome.err()) != self.egress_problem
    }

    pub(crate) fn runtime_problem(&self) -> Option<&str> {
        self.runtime.as_ref()?.problem.as_deref()
    }

    /// The node's own fault, unlike a problem with a runtime that the policy chose for all nodes.
    pub(crate) fn runc_problem(&self) -> Option<&str> {
        self.runtime_problem().filter(|_| self.has_checked(None))
    }

    pub(crate) fn egress_problem(&self) -> Option<&str> {
        self.egress_problem.as_deref()
    }

    /// How long to wait before trying again whatever is not in force.
    pub(crate) fn retry_interval(&self) -> Duration {
        (self.runc_problem()).map_or(RETRY_INTERVAL, |_| RUNC_RETRY_INTERVAL)
    }

    /// Why the node may not run it, if it may not.
    pub(crate) fn refusal(&self, policy: &NodePolicy, revision: &Revision) -> Option<StartError> {
        let refused = |problem: &str| StartError::RuntimeRefused(problem.to_owned());
        let not_allowed = policy.refusal(revision).map(StartError::NotAllowed);
        not_allowed.or_else(|| self.runtime_problem().map(refused))
    }
}
