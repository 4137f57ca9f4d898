//! Counts functions and agents, for the metrics.

use super::{Index, messages::Status};

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) ready: usize,
    pub(crate) unready: usize,
    /// Functions that have no status yet.
    pub(crate) unknown: usize,
    pub(crate) agents: usize,
}

impl Index {
    /// By the status that was last written, so that it agrees with kubectl.
    pub(crate) fn counts(&self) -> Counts {
        let mut counts = Counts {
            agents: self.agents.values().filter(|it| it.is_connected()).count(),
            ..Counts::default()
        };
        for status in self.writes.written() {
            let Status::Function(status) = status else {
                continue;
            };
            match status.conditions.iter().find(|it| it.type_ == "Ready") {
                Some(ready) if ready.status == "True" => counts.ready += 1,
                Some(_) => counts.unready += 1,
                None => counts.unknown += 1,
            }
        }
        counts
    }
}
