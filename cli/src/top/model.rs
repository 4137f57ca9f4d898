//! The latest that each node has said, and the sums over all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use corelane_proto::{FunctionSnapshot, NodeSnapshot, Occupant, Stage};

pub(super) struct Cluster {
    /// Empty for all.
    pub(super) namespace: String,
    /// By the name that the node was asked under. An error is its message.
    pub(super) nodes: BTreeMap<String, Result<Reading, String>>,
}

pub(super) struct Reading {
    pub(super) snapshot: NodeSnapshot,
    /// Since the reading before.
    pub(super) rates: Option<Rates>,
}

/// For each second.
pub(super) struct Rates {
    pub(super) begun: f64,
    pub(super) refused: f64,
    /// In the order of the snapshot's functions.
    functions: Vec<f64>,
}

/// One function on all nodes.
pub(super) struct Function {
    pub(super) sum: FunctionSnapshot,
    pub(super) rate: Option<f64>,
}

impl Reading {
    pub(super) fn new(
        answer: anyhow::Result<NodeSnapshot>,
        before: Option<&Self>,
    ) -> Result<Self, String> {
        let snapshot = answer.map_err(|error| format!("{error:#}"))?;
        let rates = before.and_then(|it| Rates::between(&it.snapshot, &snapshot));
        Ok(Self { snapshot, rates })
    }

    pub(super) fn occupants(&self, stage: Stage) -> impl Iterator<Item = &Occupant> {
        (self.snapshot.occupants.iter()).filter(move |it| it.stage() == stage)
    }

    /// Those that something runs or starts on. A call that is pinned to none counts as one.
    pub(super) fn busy_cores(&self) -> usize {
        let on_cores = self
            .snapshot
            .occupants
            .iter()
            .filter(|it| it.stage() != Stage::Paused);
        let (pinned, roaming): (Vec<_>, Vec<_>) =
            on_cores.map(|it| it.core).partition(Option::is_some);
        (BTreeSet::from_iter(pinned).len() + roaming.len()).min(self.snapshot.cores.len())
    }
}

impl Rates {
    /// `None` if the agent has restarted.
    fn between(old: &NodeSnapshot, new: &NodeSnapshot) -> Option<Self> {
        let micros = new.uptime_micros.checked_sub(old.uptime_micros)?;
        let rate = |old, new: u64| new.saturating_sub(old) as f64 * 1e6 / micros.max(1) as f64;
        let counts = old
            .functions
            .iter()
            .map(|it| (&it.function, it.begun_calls));
        let counts: HashMap<_, _> = counts.collect();
        let function = |it: &FunctionSnapshot| {
            (counts.get(&it.function)).map_or(0.0, |&old| rate(old, it.begun_calls))
        };
        Some(Self {
            begun: rate(old.begun_calls, new.begun_calls),
            refused: rate(old.refused_calls, new.refused_calls),
            functions: new.functions.iter().map(function).collect(),
        })
    }
}

impl Cluster {
    pub(super) fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.nodes.values().flatten()
    }

    /// The busiest first.
    pub(super) fn functions(&self) -> Vec<Function> {
        let mut functions = BTreeMap::<&str, Function>::new();
        for Reading { snapshot, rates } in self.readings() {
            for (index, part) in snapshot.functions.iter().enumerate() {
                let rate = rates.as_ref().map(|it| it.functions[index]);
                (functions.entry(&part.function))
                    .and_modify(|function| function.add(part, rate))
                    .or_insert_with(|| Function {
                        sum: part.clone(),
                        rate,
                    });
            }
        }
        let mut functions = Vec::from_iter(functions.into_values());
        functions.sort_by_key(|it| Reverse(it.sum.activity()));
        functions
    }
}

impl Function {
    fn add(&mut self, part: &FunctionSnapshot, rate: Option<f64>) {
        let sum = &mut self.sum;
        sum.waiting_calls += part.waiting_calls;
        sum.running_calls += part.running_calls;
        sum.paused_calls += part.paused_calls;
        sum.sandboxes += part.sandboxes;
        sum.begun_calls += part.begun_calls;
        sum.longest_wait_micros = sum.longest_wait_micros.max(part.longest_wait_micros);
        sum.cold_start_micros = sum.cold_start_micros.max(part.cold_start_micros);
        sum.most_expected_micros = sum.most_expected_micros.max(part.most_expected_micros);
        let least = [sum.least_expected_micros, part.least_expected_micros];
        sum.least_expected_micros = least.into_iter().flatten().min();
        self.rate = self.rate.into_iter().chain(rate).reduce(|a, b| a + b);
    }
}
