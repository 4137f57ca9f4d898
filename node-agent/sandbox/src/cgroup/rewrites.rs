//! Undoing systemd's writes to a sandbox's cpuset.
//!
//! On a reload, systemd writes back the cpuset that each scope started with.
//! It closes the file afterwards and we never do, which tells its writes from
//! ours at no cost to a call.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Weak},
    thread,
};

use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor},
};
use parking_lot::Mutex;

use super::{Cgroup, control::Control};

pub(crate) struct Rewrites {
    inotify: Inotify,
    watched: Mutex<HashMap<WatchDescriptor, Weak<Control>>>,
}

/// Guards one sandbox until dropped.
pub(crate) struct Watch(Arc<Rewrites>, WatchDescriptor);

impl Rewrites {
    /// Starts a thread that lasts as long as the process.
    pub(crate) fn start() -> io::Result<Arc<Self>> {
        let this = Arc::new(Self {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC)?,
            watched: Mutex::default(),
        });
        let watcher = this.clone();
        let thread = thread::Builder::new().name("cpuset-guard".to_owned());
        thread.spawn(move || watcher.run())?;
        Ok(this)
    }

    pub(crate) fn watch(
        self: &Arc<Self>,
        cgroup: &Cgroup,
        control: &Arc<Control>,
    ) -> io::Result<Watch> {
        let file = cgroup.cpuset_file();
        let watch = self
            .inotify
            .add_watch(&file, AddWatchFlags::IN_CLOSE_WRITE)?;
        self.watched.lock().insert(watch, Arc::downgrade(control));
        Ok(Watch(self.clone(), watch))
    }

    fn run(&self) {
        loop {
            let events = match self.inotify.read_events() {
                Ok(events) => events,
                Err(Errno::EINTR) => continue,
                Err(error) => return tracing::error!("cannot watch cpusets: {error}"),
            };
            for event in events {
                let control = self.watched.lock().get(&event.wd).and_then(Weak::upgrade);
                // It fails only for a sandbox that has just gone.
                let _ = control.map(|control| control.restore());
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.watched.lock().remove(&self.1);
        let _ = self.0.inotify.rm_watch(self.1);
    }
}
