use crate::Micros;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub function: String,
    pub route: String,
    /// Since any origin.
    pub arrival: Micros,
    pub queue: Micros,
    pub cold_start: Micros,
    /// Leaves out `paused`.
    pub run: Micros,
    pub paused: Micros,
    pub cpu: Option<Micros>,
    /// How many cores the call shared with all others; 0 if it had one to itself.
    pub shared_cores: u32,
    pub bytes: u64,
    pub memory: u64,
}

impl Record {
    /// When it got a sandbox, which may have been still starting.
    pub(super) fn dequeued(&self) -> Micros {
        self.arrival + self.queue
    }

    pub(super) fn start(&self) -> Micros {
        self.dequeued() + self.cold_start
    }

    pub(super) fn finish(&self) -> Micros {
        self.start() + self.run + self.paused
    }
}
