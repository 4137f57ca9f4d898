//! Tells a waiting call why the scheduler will not run it.

use corelane_scheduler::{CallId, ChainLimit, Refusal};

use super::state::State;
use crate::common::{
    error::{CallError, StartError},
    phase::Phase,
};

impl State {
    pub(super) fn refuse(&mut self, call: CallId, refusal: Refusal) {
        let Some(waiter) = self.waiters.remove(&call) else {
            return;
        };
        let function = self.functions.get(&waiter.function);
        let deployed = function.map(|function| &self.revisions[function.serving]);
        let error = match (refusal, deployed) {
            (Refusal::QueueFull, _) => CallError::QueueFull("queue.maxCalls"),
            (Refusal::QueueBytes, _) => CallError::QueueFull("queue.maxBytes"),
            (Refusal::QueueShare, _) => CallError::QueueFull("limits.namespaceQueuePercent"),
            (Refusal::QueueTimeout, _) => CallError::QueueTimeout,
            (Refusal::ChainTooLarge(limit), _) => CallError::ChainTooLarge(field_of(limit)),
            (Refusal::ChainBlocked(limit), _) => CallError::ChainBlocked(field_of(limit)),
            _ if self.current_phase() == Phase::Stopped => CallError::Draining,
            (Refusal::Removed, _) | (_, None) => {
                CallError::UnknownFunction(waiter.function.to_string())
            }
            (Refusal::TooLarge, Some(deployed)) => CallError::Start(StartError::ExceedsPool {
                memory: deployed.revision.memory,
                pool: self.memory_pool(),
            }),
            (Refusal::PrepareFailed(_) | Refusal::StartFailed(_), Some(deployed)) => {
                let error = deployed.failure.as_ref().map(|it| it.error.clone());
                let error = deployed.refusal.clone().or(error);
                error.unwrap_or_else(StartError::replaced).into()
            }
        };
        self.tally.refused += u64::from(error.retry_delay().is_some());
        let _ = waiter.turn.send(Err(error));
    }
}

fn field_of(limit: ChainLimit) -> &'static str {
    match limit {
        ChainLimit::MemoryPool => "the node's memoryPool",
        ChainLimit::TenantMemory => "the policy's limits.namespaceMemory",
        ChainLimit::MaxSandboxes => "the function's maxSandboxes",
    }
}
