//! Writes, away from the node's lock, the freezes, thaws and moves that follow from an event.

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
    thread,
};

use corelane_sandbox::State;
use tokio::runtime::Handle;

use super::runtime::Sandbox;

/// The sandboxes whose wishes the kernel has yet to hear of. Those that are to run come first,
/// so that no call waits for another sandbox to freeze.
pub(crate) struct CgroupWrites<S>(VecDeque<Arc<S>>);

impl<S> Default for CgroupWrites<S> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<S: Sandbox> CgroupWrites<S> {
    pub(super) fn want(&mut self, sandbox: &Arc<S>, state: State) {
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
pub(crate) struct CgroupWriter<S>(mpsc::Sender<CgroupWrites<S>>);

impl<S: Sandbox> CgroupWriter<S> {
    pub(crate) fn start() -> Self {
        let (sender, events) = mpsc::channel::<CgroupWrites<S>>();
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

    pub(crate) fn write(&self, writes: CgroupWrites<S>) {
        if !writes.0.is_empty() {
            let _ = self.0.send(writes);
        }
    }
}
