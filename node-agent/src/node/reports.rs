//! What a node says of itself and of its functions, to the operator and on its status page.

use corelane_model::{Failure, FunctionReport, NodeReport};
use corelane_scheduler::RevisionId;

use super::{Node, rollout::Deployed, state::State};
use crate::common::error::{StartError, StartFailure};

impl Node {
    pub fn report(&self) -> NodeReport {
        self.0.state.lock().report()
    }

    pub(crate) fn function_report(&self, function: &str) -> Option<FunctionReport> {
        self.0.state.lock().function_report(function)
    }

    /// Waits for any report to change, and names the functions whose reports may have.
    pub(crate) async fn changed_functions(&self) -> Vec<String> {
        self.0.reports_changed.notified().await;
        let mut state = self.0.state.lock();
        state.changed.drain().map(|key| key.to_string()).collect()
    }
}

impl State {
    pub(super) fn report(&self) -> NodeReport {
        NodeReport {
            strategy: self.policy.strategy.to_string(),
            cpus: self.cpus.cores.cpus.clone(),
            exclusive: self.cpus.cores.exclusive,
            runtime_problem: self.problems.runtime.clone(),
            egress_problem: self.problems.egress.clone(),
            memory_pool: self.memory_pool(),
        }
    }

    fn function_report(&self, key: &str) -> Option<FunctionReport> {
        let function = self.functions.get(key)?;
        let serving = &self.revisions[function.serving];
        let warm_sandboxes = self.scheduler.ready_sandboxes(function.serving);
        Some(FunctionReport {
            serving: Some(serving.revision.id.clone()),
            started: serving.started,
            warm_sandboxes: warm_sandboxes.try_into().unwrap_or(u32::MAX),
            failure: function.revisions().rev().find_map(|id| self.failure(id)),
        })
    }

    pub(super) fn failure(&self, id: RevisionId) -> Option<Failure> {
        let Deployed {
            revision, failure, ..
        } = &self.revisions[id];
        let (memory, pool) = (revision.memory, self.memory_pool());
        let too_large = (memory > pool).then(|| StartError::ExceedsPool { memory, pool }.into());
        let refused = self.revisions[id].refusal.clone().map(StartFailure::from);
        let lasting = refused.or(too_large);
        let failure = lasting.as_ref().or(failure.as_ref())?;
        let mut message = failure.error.to_string();
        if !failure.output.is_empty() {
            message += "; its log ends:\n";
            message += &failure.output.join("\n");
        }
        Some(Failure {
            revision: revision.id.clone(),
            reason: failure.error.reason(),
            message,
        })
    }
}
