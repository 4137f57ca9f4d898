//! Counts functions and agents, for the metrics.

use super::{Index, messages::Status};

#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    pub(crate) ready: usize,
    pub(crate) unready: usize,
    /// Functions that have no status yet.
    pub(crate) unjudged: usize,
    pub(crate) agents: usize,
}

impl Index {
    /// By the status that was last written, so that it agrees with kubectl.
    pub(crate) fn census(&self) -> Census {
        let mut census = Census {
            agents: self.agents.values().filter(|it| it.is_connected()).count(),
            ..Census::default()
        };
        for status in self.writes.written() {
            let Status::Function(status) = status else {
                continue;
            };
            match status.conditions.iter().find(|it| it.type_ == "Ready") {
                Some(ready) if ready.status == "True" => census.ready += 1,
                Some(_) => census.unready += 1,
                None => census.unjudged += 1,
            }
        }
        census
    }
}
