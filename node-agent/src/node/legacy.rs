//! What an agent takes over from the one before it, and leaves to the next.

use std::{collections::HashSet, time::Duration};

use corelane_scheduler::RevisionId;

use super::{Node, state::State};
use crate::functions::warm_state::{WarmFunction, WarmState};

/// How long readiness waits for the predecessor's sandboxes.
const MAX_WARM_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Inheritance {
    /// Until the configuration says which functions there still are.
    unclaimed: WarmState,
    warming: HashSet<RevisionId>,
    warm_by: Duration,
}

impl State {
    pub(super) fn claim_inheritance(&mut self) {
        let mut room = self.memory_pool();
        for (key, bequest) in std::mem::take(&mut self.inheritance.unclaimed) {
            let serving = self.functions.get(&*key).map(|function| function.serving);
            let Some(id) = serving.filter(|&id| !self.is_refused(id)) else {
                continue;
            };
            if let Some(estimates) = bequest.estimates {
                self.scheduler.import_estimates(self.now, id, estimates);
            }
            // The pool may have shrunk, and one function's warm-up would evict another's.
            let memory = self.revisions[id].revision.memory.max(1);
            let count = (bequest.warm_sandboxes as u64).min(room / memory);
            room -= count * memory;
            if count > 0 {
                self.scheduler.prewarm(self.now, id, count as usize);
                self.inheritance.warming.insert(id);
            }
        }
        self.inheritance.warm_by = self.now + MAX_WARM_UP;
    }

    /// Whether readiness still waits for this function on the predecessor's account.
    pub(super) fn is_inheriting(&self, id: RevisionId) -> bool {
        self.now <= self.inheritance.warm_by && self.inheritance.warming.contains(&id)
    }

    fn bequest(&self, key: &str) -> Option<WarmFunction> {
        let id = self.functions.get(key)?.serving;
        let bequest = WarmFunction {
            warm_sandboxes: self.scheduler.ready_sandboxes(id),
            estimates: self.scheduler.export_estimates(id),
        };
        (bequest.warm_sandboxes > 0 || bequest.estimates.is_some()).then_some(bequest)
    }
}

impl Node {
    pub(crate) fn inherit(&self, legacy: WarmState) {
        self.0.state.lock().inheritance.unclaimed = legacy;
    }

    /// Changes when the legacy may have. `None` while the predecessor's is the better one.
    pub(crate) fn legacy_mark(&self) -> Option<impl PartialEq + use<>> {
        let state = self.0.state.lock();
        let ready = state.sandboxes.values().filter(|it| it.instance.is_some());
        (state.has_been_ready).then(|| (state.tally.ended, ready.count(), state.functions.len()))
    }

    /// Takes the lock for one function at a time, so that calls do not wait.
    pub(crate) fn legacy(&self) -> Option<WarmState> {
        self.legacy_mark()?;
        let bequest = |key: String| self.0.state.lock().bequest(&key).map(|it| (key, it));
        Some(self.functions().into_iter().filter_map(bequest).collect())
    }
}
