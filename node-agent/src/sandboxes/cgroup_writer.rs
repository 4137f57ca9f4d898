//! The freezes, thaws and moves that follow from one event.

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
    thread,
};

use corelane_sandbox::{Sandbox, State};
use tokio::runtime::Handle;

/// The sandboxes whose wishes the kernel has yet to hear of. Those that are to run come first,
/// so that no call waits for another sandbox to freeze.
#[derive(Default)]
pub(crate) struct CgroupWrites(VecDeque<Arc<Sandbox>>);

impl CgroupWrites {
    pub(crate) fn want(&mut self, sandbox: &Arc<Sandbox>, state: State) {
        let is_to_run = matches!(state, State::Running(_));
        match sandbox.want(state) {
            true if is_to_run => self.0.push_front(sandbox.clone()),
            true => self.0.push_back(sandbox.clone()),
            false => {}
        }
    }
}

/// One thread is enough, since the kernel takes such writes one at a time. It is also much quicker
/// to wake than one of tokio's blocking threads.
pub(crate) struct CgroupWriter(mpsc::Sender<CgroupWrites>);

impl CgroupWriter {
    pub(crate) fn start() -> Self {
        let (sender, events) = mpsc::channel::<CgroupWrites>();
        let runtime = Handle::current();
        thread::spawn(move || {
            // It may be the last to drop a sandbox.
            let _context = runtime.enter();
            for sandbox in events.into_iter().flat_map(|writes| writes.0) {
                // It fails only for a sandbox that has died, which its own task reports.
                let _ = sandbox.settle();
            }
        });
        Self(sender)
    }

    pub(crate) fn write(&self, writes: CgroupWrites) {
        // Stand-ins have no cgroups to write.
        if !writes.0.is_empty() && !cfg!(feature = "stand-ins") {
            let _ = self.0.send(writes);
        }
    }
}
