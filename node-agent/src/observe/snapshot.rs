//! The node's cores, queue and pool at one moment, for `corelane top`.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use corelane_proto::{FunctionSnapshot, NodeSnapshot, Occupant, Stage};
use corelane_scheduler::Overview;

use super::{observer::Observer, recent::Record};
use crate::common::call::micros;

type Functions = HashMap<Arc<str>, FunctionSnapshot>;

/// Takes a node's revisions a few at a time, so that its lock is never held for long.
pub(crate) struct Snapshot {
    node: NodeSnapshot,
    functions: Functions,
}

impl Snapshot {
    /// `node` lacks the functions, and the calls that have begun.
    pub(crate) fn new(node: NodeSnapshot) -> Self {
        Self {
            node,
            functions: Functions::new(),
        }
    }

    /// During a rollout, only the revision that serves has queued calls and estimates.
    pub(crate) fn add_revision(&mut self, key: Arc<str>, calls: u64, revision: Overview) {
        let function = self.functions.entry(key).or_default();
        function.begun_calls += calls;
        function.waiting_calls += count(revision.waiting);
        function.sandboxes += count(revision.sandboxes);
        function.longest_wait_micros =
            (function.longest_wait_micros).max(micros(revision.longest_wait));
        function.cold_start_micros =
            (function.cold_start_micros).max(revision.cold_start.map(micros));
        if let Some((least, most)) = revision.expected {
            function.least_expected_micros = Some(micros(least));
            function.most_expected_micros = Some(micros(most));
        }
    }

    /// Names only the functions that are `wanted`, and of those the busiest `most`.
    pub(crate) fn finish(
        self,
        observer: &Observer,
        begun: Vec<(Record, Stage)>,
        wanted: impl Fn(&str) -> bool,
        most: usize,
    ) -> NodeSnapshot {
        let Self {
            mut node,
            mut functions,
        } = self;
        let deletions = observer.recent().deletions();
        for (call, stage) in begun {
            if deletions.hide(&call) {
                node.occupants.push(nameless(&occupant(&call, stage)));
                continue;
            }
            if let Some(function) = functions.get_mut(&call.function) {
                function.running_calls += u32::from(stage == Stage::Running);
                function.paused_calls += u32::from(stage == Stage::Paused);
            }
            node.occupants.push(occupant(&call, stage));
        }
        for occupant in &mut node.occupants {
            if !wanted(&occupant.function) {
                *occupant = nameless(occupant);
            }
        }
        node.omitted_functions = count(functions.len().saturating_sub(most));
        node.functions = busiest(functions, most);
        node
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
