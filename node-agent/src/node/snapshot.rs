//! The node's cores, queue and pool at one moment, for `corelane top`.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use corelane_proto::{FunctionSnapshot, NodeSnapshot, Occupant, Stage};
use corelane_scheduler::Overview;

use super::{Node, dispatch::Slot, state::State};
use crate::{common::call::micros, observe::recent::Record};

/// How many revisions are looked at before calls get the lock again.
const STRIDE: usize = 256;

type Functions = HashMap<Arc<str>, FunctionSnapshot>;

impl Node {
    /// Names only the functions that are `wanted`, and of those the busiest `most`.
    pub(crate) async fn snapshot(
        &self,
        wanted: impl Fn(&str) -> bool,
        most: usize,
    ) -> NodeSnapshot {
        let (mut snapshot, begun, revisions) = self.update(|state| {
            let revisions: Vec<_> = state.revisions.keys().collect();
            (
                state.snapshot(),
                state.begun_records(self.0.origin),
                revisions,
            )
        });
        let mut functions = Functions::new();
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
                add_revision(functions.entry(key).or_default(), calls, overview);
            }
            tokio::task::yield_now().await;
        }
        let deletions = self.0.recent.deletions();
        for (call, stage) in begun {
            if deletions.hide(&call) {
                snapshot.occupants.push(nameless(&occupant(&call, stage)));
                continue;
            }
            if let Some(function) = functions.get_mut(&call.function) {
                function.running_calls += u32::from(stage == Stage::Running);
                function.paused_calls += u32::from(stage == Stage::Paused);
            }
            snapshot.occupants.push(occupant(&call, stage));
        }
        for occupant in &mut snapshot.occupants {
            if !wanted(&occupant.function) {
                *occupant = nameless(occupant);
            }
        }
        snapshot.omitted_functions = count(functions.len().saturating_sub(most));
        snapshot.functions = busiest(functions, most);
        snapshot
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
            waiting_calls: count(self.waiters.len()),
            uptime_micros: micros(self.now),
            begun_calls: self.tally.began,
            refused_calls: self.tally.refused,
            occupants: self.sandboxes.values().filter_map(start).collect(),
            ..NodeSnapshot::default()
        }
    }
}

fn nameless(occupant: &Occupant) -> Occupant {
    Occupant {
        stage: occupant.stage,
        core: occupant.core,
        ..Occupant::default()
    }
}

fn occupant(call: &Record, stage: Stage) -> Occupant {
    Occupant {
        stage: stage.into(),
        core: call.core(),
        function: call.function.to_string(),
        call_id: call.id.to_string(),
        timings: Some(call.timings().into()),
        expected_micros: call.expected().map(micros),
    }
}

/// During a rollout, only the revision that serves has queued calls and estimates.
fn add_revision(function: &mut FunctionSnapshot, calls: u64, revision: Overview) {
    function.begun_calls += calls;
    function.waiting_calls += count(revision.waiting);
    function.sandboxes += count(revision.sandboxes);
    function.longest_wait_micros =
        (function.longest_wait_micros).max(micros(revision.longest_wait));
    function.cold_start_micros = (function.cold_start_micros).max(revision.cold_start.map(micros));
    if let Some((least, most)) = revision.expected {
        function.least_expected_micros = Some(micros(least));
        function.most_expected_micros = Some(micros(most));
    }
}

fn busiest(functions: Functions, most: usize) -> Vec<FunctionSnapshot> {
    let mut functions = Vec::from_iter(functions);
    functions.sort_unstable_by(|(a_key, a), (b_key, b)| {
        (Reverse(a.activity()), a_key).cmp(&(Reverse(b.activity()), b_key))
    });
    let named = |(key, function): (Arc<str>, _)| FunctionSnapshot {
        function: key.to_string(),
        ..function
    };
    functions.into_iter().take(most).map(named).collect()
}

fn count(things: usize) -> u32 {
    things.try_into().unwrap_or(u32::MAX)
}
