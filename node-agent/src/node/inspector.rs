//! Reads plain values off the node, for reports, metrics, `explain` and `top`.

use corelane_model::{CoreUse, FunctionReport, NodeReport};
use corelane_proto::{NodeSnapshot, Occupant, Stage, Waiting};

use super::{Node, call_table::Running, readiness::Unready, state::State};
use crate::{
    common::call::micros,
    functions::warm_state::WarmState,
    observe::{Demand, Record, Run, SandboxCounts, Secrets, Snapshot},
    sandboxes::{Runtime, Slot},
};

/// How many revisions are looked at before calls get the lock again.
const STRIDE: usize = 256;

pub(crate) struct Inspector<'a, R: Runtime>(pub(super) &'a Node<R>);

impl<R: Runtime> Inspector<'_, R> {
    pub(crate) fn report(self) -> NodeReport {
        self.0.lock().report()
    }

    pub(crate) fn function_report(self, function: &str) -> Option<FunctionReport> {
        let state = self.0.lock();
        state.functions.report(&state.scheduler, function)
    }

    /// What keeps the node from being ready, if anything does.
    pub(crate) fn unready_reason(self) -> Option<Unready> {
        self.0.lock().unready()
    }

    pub(crate) fn has_function(self, function: &str) -> bool {
        self.0.lock().functions.contains(function)
    }

    /// Whether the node has the function, may run it, and has the memory for it.
    pub(crate) fn can_run(self, function: &str) -> bool {
        self.0.lock().functions.runnable(function).is_some()
    }

    pub(crate) fn waiting_calls(self) -> usize {
        self.0.lock().calls.queue_length()
    }

    /// Whether a running call that uses no CPU keeps others waiting.
    pub(crate) fn idle_cores_delay_calls(self) -> bool {
        let state = self.0.lock();
        let holds_its_core = state.policy().strategy.core_use() == CoreUse::Exclusive;
        holds_its_core && state.calls.queue_length() > 0
    }

    pub(crate) fn demand(self) -> Demand {
        self.0.update(|state| Demand {
            queued_work: state.scheduler.queued_work(),
            unmet_memory: state.scheduler.unmet_memory(),
            waiting_calls: state.calls.queue_length(),
            busy_cores: state.scheduler.busy_cores(),
            cores: state.sandboxes.cpus().count(),
            memory_pool: state.memory_pool(),
            used_memory: state.scheduler.memory_used(),
            sandboxes: count_sandboxes(state),
            tally: state.tally(),
        })
    }

    /// The calls that have begun, told as if they ended at this moment.
    pub(crate) fn begun_calls(self) -> Vec<(Record, Stage)> {
        begun_calls(self.0, &self.0.lock())
    }

    /// `None` unless the function's latest calls only waited.
    pub(crate) fn waiting(self, function: &str) -> Option<Waiting> {
        let state = self.0.lock();
        let serving = state.functions.serving(function)?;
        (state.sandboxes.histories()).waiting(serving, state.functions[serving].revision())
    }

    pub(crate) fn secrets(self, function: &str) -> Option<Secrets> {
        let revisions = self.0.lock().functions.revisions_of(function)?;
        let tokens = self.0.0.tokens.secrets(function);
        Some(Secrets { revisions, tokens })
    }

    /// Names only the functions that are `wanted`, and of those the busiest `most`.
    pub(crate) async fn snapshot(self, wanted: impl Fn(&str) -> bool, most: usize) -> NodeSnapshot {
        let node = self.0;
        let (mut snapshot, begun, revisions) = node.update(|state| {
            let (totals, ids) = (Snapshot::new(totals(state)), state.functions.revision_ids());
            (totals, begun_calls(node, state), ids)
        });
        for ids in revisions.chunks(STRIDE) {
            let overviews: Vec<_> = {
                let (state, now) = (node.lock(), node.now());
                let overview = |&id| {
                    let deployed = state.functions.get(id).filter(|it| wanted(it.key()))?;
                    let overview = state.scheduler.overview(now, id)?;
                    Some((deployed.key().clone(), deployed.calls(), overview))
                };
                ids.iter().filter_map(overview).collect()
            };
            for (key, calls, overview) in overviews {
                snapshot.add_revision(key, calls, overview);
            }
            tokio::task::yield_now().await;
        }
        snapshot.finish(node.observer(), begun, wanted, most)
    }

    /// Changes when the warm state may have. `None` while the previous agent's is the better one.
    pub(crate) fn warm_state_version(self) -> Option<(u64, usize, usize)> {
        let state = self.0.lock();
        let ready = (state.sandboxes.iter()).filter_map(|(_, slot)| slot.instance());
        let functions = state.functions.keys().len();
        (state.readiness.has_been_ready()).then(|| (state.tally().ended, ready.count(), functions))
    }

    /// Takes the lock for one function at a time, so that calls do not wait.
    pub(crate) fn warm_state(self) -> Option<WarmState> {
        let node = self.0;
        self.warm_state_version()?;
        let entry = |key: String| {
            let state = node.lock();
            let function = state.functions.warm_state(&state.scheduler, &key)?;
            Some((key, function))
        };
        Some(node.functions().into_iter().filter_map(entry).collect())
    }
}

fn begun_calls<R: Runtime>(node: &Node<R>, state: &State<R>) -> Vec<(Record, Stage)> {
    let (now, cpus) = (node.now(), state.sandboxes.cpus());
    let record = |call: &Running| {
        let slot = state.sandboxes.get(call.sandbox)?;
        let (pauses, placement) = (slot.instance()?.pauses(), slot.placement());
        let mut timeline = call.timeline();
        timeline.end = node.instant(now);
        timeline.timings = call.clock.timings(now, pauses.paused(now));
        timeline.sandbox = Some(slot.history().clone());
        timeline.run = Some(Run {
            core: placement.and_then(|it| cpus.core(it)),
            shared_cores: placement.and_then(|it| cpus.shared(it)),
            pauses: pauses.span(call.clock.began(), now),
            ..Run::default()
        });
        let stage = placement.map_or(Stage::Paused, |_| Stage::Running);
        Some((Record::new(&timeline, node.0.origin), stage))
    };
    state.calls.running().filter_map(record).collect()
}

/// A snapshot that lacks the calls and the functions.
fn totals<R: Runtime>(state: &State<R>) -> NodeSnapshot {
    let (report, tally) = (state.report(), state.tally());
    let start = |(_, slot): (_, &Slot<_>)| {
        let placement = slot.placement().filter(|_| slot.instance().is_none())?;
        Some(Occupant {
            stage: Stage::Starting.into(),
            core: state.sandboxes.cpus().core(placement),
            function: state.functions.get(slot.revision())?.key().to_string(),
            ..Occupant::default()
        })
    };
    NodeSnapshot {
        strategy: report.strategy,
        cores: report.cpus,
        pool_bytes: report.memory_pool,
        pool_used_bytes: state.scheduler.memory_used(),
        waiting_calls: state.calls.queue_length().try_into().unwrap_or(u32::MAX),
        uptime_micros: micros(state.now()),
        begun_calls: tally.began,
        refused_calls: tally.refused,
        occupants: state.sandboxes.iter().filter_map(start).collect(),
        ..NodeSnapshot::default()
    }
}

fn count_sandboxes<R: Runtime>(state: &State<R>) -> SandboxCounts {
    let (busy, mut counts) = (state.calls.busy_sandboxes(), SandboxCounts::default());
    for (id, slot) in state.sandboxes.iter() {
        match slot.placement() {
            _ if slot.instance().is_none() => counts.starting += 1,
            _ if !busy.contains(&id) => counts.idle += 1,
            Some(_) => counts.running += 1,
            None => counts.paused += 1,
        }
    }
    counts
}
