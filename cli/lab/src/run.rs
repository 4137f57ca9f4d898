//! What became of a workload's calls, on a real node or in the simulator.

#[cfg(test)]
mod example;

use serde::{Deserialize, Serialize};

use crate::{Micros, Names, Reasons, Workload};

/// One workload under one set-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The run's name in reports, usually its strategy.
    pub label: String,
    /// The workload and set-up, in a sentence.
    pub description: String,
    /// Absent from a simulated run.
    pub live: Option<Live>,
    /// Only simulated nodes that spill over have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    pub functions: Vec<Baseline>,
    pub nodes: Names,
    /// The reasons for which calls failed.
    pub reasons: Reasons,
    /// One for each sequence of the workload, in arrival order.
    pub sequences: Vec<Vec<Outcome>>,
}

/// What only a run on a real node has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    /// When the first sequence began, after any warm-up.
    pub started_unix_seconds: f64,
    /// The longest that a call was sent after it was due. Response times include this.
    pub max_send_lag_seconds: f64,
}

/// What passed between the nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub moved_calls: u64,
    /// Offers, invitations and the answers to both.
    pub messages: u64,
    /// The most of those that one node sent in one sequence.
    pub most_messages: u64,
}

/// A function, and what its stretch is measured against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub name: String,
    /// The median response time on an idle node.
    #[serde(rename = "idle_micros")]
    pub idle: Micros,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// An index into [`Run::functions`].
    pub function: u32,
    /// When the call was due to be sent.
    #[serde(rename = "arrival_micros")]
    pub arrival: Micros,
    /// When the function got it, if it is known to have.
    #[serde(rename = "start_micros")]
    pub start: Option<Micros>,
    /// When the caller had the answer or the error.
    #[serde(rename = "finish_micros")]
    pub finish: Micros,
    /// An index into [`Run::nodes`].
    pub node: Option<u32>,
    /// Absent if the call was not pinned to one core.
    pub core: Option<u32>,
    pub cold: bool,
    /// An index into [`Run::reasons`].
    pub failure: Option<u32>,
}

impl Run {
    /// A run with no outcomes yet. `idle` has a time for each of the workload's functions.
    pub fn new(label: String, description: String, workload: &Workload, idle: &[Micros]) -> Self {
        let functions = workload.functions.iter().zip(idle);
        Self {
            label,
            description,
            functions: functions
                .map(|(function, &idle)| Baseline {
                    name: function.name.clone(),
                    idle,
                })
                .collect(),
            ..Self::default()
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.sequences.iter().flatten()
    }
}

impl Traffic {
    pub(crate) fn add(&mut self, other: Self) {
        self.moved_calls = self.moved_calls.saturating_add(other.moved_calls);
        self.messages = self.messages.saturating_add(other.messages);
        self.most_messages = self.most_messages.max(other.most_messages);
    }
}

impl Outcome {
    pub fn response(&self) -> Micros {
        self.finish.saturating_sub(self.arrival)
    }
}
