//! Reads off the node the plain values that metrics, `explain` and `top` are made from.

use std::collections::HashSet;

use corelane_proto::{NodeSnapshot, Occupant, Stage, Waiting};

use super::{Node, dispatch::Slot, state::State};
use crate::{
    common::call::micros,
    observe::{Demand, Record, SandboxCounts, Secrets, Snapshot},
};

/// How many revisions are looked at before calls get the lock again.
const STRIDE: usize = 256;

impl Node {
    pub(crate) fn demand(&self) -> Demand {
        self.update(|state| Demand {
            queued_work: state.scheduler.queued_work(),
            unmet_memory: state.scheduler.unmet_memory(),
            waiting_calls: state.waiters.len(),
            busy_cores: state.scheduler.busy_cores(),
            cores: state.cpus.count(),
            memory_pool: state.memory_pool(),
            used_memory: state.scheduler.memory_used(),
            sandboxes: state.count_sandboxes(),
            tally: state.tally,
        })
    }

    /// The calls that have begun, told as if they ended now.
    pub(crate) fn begun_calls(&self) -> Vec<(Record, Stage)> {
        self.0.state.lock().begun_records(self.0.origin)
    }

    /// `None` unless the function's latest calls only waited.
    pub(crate) fn waiting(&self, function: &str) -> Option<Waiting> {
        let state = self.0.state.lock();
        let serving = state.functions.get(function)?.serving;
        state
            .histories
            .waiting(serving, &state.revisions[serving].revision)
    }

    pub(crate) fn secrets(&self, function: &str) -> Option<Secrets> {
        let revisions = {
            let state = self.0.state.lock();
            let ids = state.functions.get(function)?.revisions();
            ids.map(|id| state.revisions[id].revision.clone()).collect()
        };
        let tokens = self.0.tokens.secrets(function);
        Some(Secrets { revisions, tokens })
    }

    /// Names only the functions that are `wanted`, and of those the busiest `most`.
    pub(crate) async fn snapshot(
        &self,
        wanted: impl Fn(&str) -> bool,
        most: usize,
    ) -> NodeSnapshot {
        let (mut snapshot, begun, revisions) = self.update(|state| {
            let revisions: Vec<_> = state.revisions.keys().collect();
            (
                Snapshot::new(state.snapshot()),
                state.begun_records(self.0.origin),
                revisions,
            )
        });
        for ids in revisions.chunks(STRIDE) {
            let overviews: Vec<_> = {
                let (state, now) = (self.0.state.lock(), self.0.origin.elapsed());
                let overview = |&id| {
                    let deployed = state.revisions.get(id).filter(|it| wanted(&it.key))?;
                    let overview = state.scheduler.overview(now, id)?;
                    Some((deployed.key.clone(), deployed.calls, overview))
                };
                ids.iter().filter_map(overview).collect()
            };
            for (key, calls, overview) in overviews {
                snapshot.add_revision(key, calls, overview);
            }
            tokio::task::yield_now().await;
        }
        snapshot.finish(self.observer(), begun, wanted, most)
    }
}

impl State {
    /// It lacks the calls and the functions.
    fn snapshot(&self) -> NodeSnapshot {
        let report = self.report();
        let start = |slot: &Slot| {
            let placement = slot.placement.filter(|_| slot.instance.is_none())?;
            Some(Occupant {
                stage: Stage::Starting.into(),
                core: self.cpus.core(placement),
                function: self.revisions.get(slot.function)?.key.to_string(),
                ..Occupant::default()
            })
        };
        NodeSnapshot {
            strategy: report.strategy,
            cores: report.cpus,
            pool_bytes: report.memory_pool,
            pool_used_bytes: self.scheduler.memory_used(),
            waiting_calls: self.waiters.len().try_into().unwrap_or(u32::MAX),
            uptime_micros: micros(self.now),
            begun_calls: self.tally.began,
            refused_calls: self.tally.refused,
            occupants: self.sandboxes.values().filter_map(start).collect(),
            ..NodeSnapshot::default()
        }
    }

    fn count_sandboxes(&self) -> SandboxCounts {
        let busy: HashSet<_> = self.begun.values().map(|call| call.sandbox).collect();
        let mut counts = SandboxCounts::default();
        for (id, slot) in &self.sandboxes {
            match slot.placement {
                _ if slot.instance.is_none() => counts.starting += 1,
                _ if !busy.contains(&id) => counts.idle += 1,
                Some(_) => counts.running += 1,
                None => counts.paused += 1,
            }
        }
        counts
    }
}
