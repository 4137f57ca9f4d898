//! What agents and the CLI must agree on about the `Admin` service's messages.

use crate::FunctionSnapshot;

impl FunctionSnapshot {
    /// The busier of two has the greater one.
    pub fn activity(&self) -> impl Ord + use<> {
        let calls = self.waiting_calls + self.running_calls + self.paused_calls;
        (calls, self.sandboxes > 0, self.begun_calls)
    }
}
