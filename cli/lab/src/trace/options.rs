use std::path::PathBuf;

use crate::Micros;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Calls that arrive sooner after the trace's start are left out.
    pub from: Micros,
    /// How much of the trace to keep after `from`.
    pub window: Option<Micros>,
    /// The durations of an Azure 2019 trace, if they are not beside it.
    pub durations: Option<PathBuf>,
    /// Azure 2019 traces hold only counts and percentiles, from which calls are drawn.
    pub seed: u64,
}

impl Options {
    pub(super) fn period(&self) -> std::ops::Range<Micros> {
        self.from..self.from.saturating_add(self.window.unwrap_or(Micros::MAX))
    }
}
