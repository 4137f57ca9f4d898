//! Tells work in the background to end, and waits until it has cleaned up.

use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    signal: CancellationToken,
    tasks: TaskTracker,
}

impl Shutdown {
    /// Cancelled once it has begun.
    pub(crate) fn signal(&self) -> &CancellationToken {
        &self.signal
    }

    /// What it waits for.
    pub(crate) fn tasks(&self) -> &TaskTracker {
        &self.tasks
    }

    pub(crate) async fn run(&self) {
        self.signal.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
