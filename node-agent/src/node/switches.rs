//! The freezes, thaws and moves that follow from one event.

use std::{collections::VecDeque, sync::Arc};

use corelane_sandbox::{Sandbox, State};

/// The sandboxes whose wishes the kernel has yet to hear of. Those that are to run come first,
/// so that no call waits for another sandbox to freeze.
#[derive(Default)]
pub(super) struct Switches(VecDeque<Arc<Sandbox>>);

impl Switches {
    pub(super) fn want(&mut self, sandbox: &Arc<Sandbox>, state: State) {
        let is_to_run = matches!(state, State::Running(_));
        match sandbox.want(state) {
            true if is_to_run => self.0.push_front(sandbox.clone()),
            true => self.0.push_back(sandbox.clone()),
            false => {}
        }
    }

    /// On one blocking thread, since waking it costs as much as a write.
    pub(super) fn write(self) {
        // Stand-ins have no cgroups to write.
        if !self.0.is_empty() && !cfg!(feature = "stand-ins") {
            tokio::task::spawn_blocking(move || {
                for sandbox in self.0 {
                    // It fails only for a sandbox that has died, which its own task reports.
                    let _ = sandbox.settle();
                }
            });
        }
    }
}
