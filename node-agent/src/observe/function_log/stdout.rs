//! Our stdout, behind a thread and a bounded backlog.

use std::{
    io::{self, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Past this much unwritten text we drop lines: a stalled stdout must not stall calls.
/// It holds the largest bursts of several sandboxes at once.
const BACKLOG_BYTES: usize = 16 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Stdout(Arc<(Mutex<Backlog>, Condvar)>);

#[derive(Default)]
struct Backlog {
    text: String,
    dropped: u64,
    is_writing: bool,
}

impl Stdout {
    pub(super) fn start() -> Self {
        let log = Self::default();
        let writer = log.clone();
        thread::spawn(move || writer.write_for_ever());
        log
    }

    fn write_for_ever(&self) {
        let (backlog, changed) = &*self.0;
        let mut backlog = backlog.lock();
        loop {
            changed.wait_while(&mut backlog, |backlog| backlog.text.is_empty());
            let Backlog { text, dropped, .. } = std::mem::take(&mut *backlog);
            backlog.is_writing = true;
            MutexGuard::unlocked(&mut backlog, || {
                let _ = io::stdout().write_all(text.as_bytes());
                if dropped > 0 {
                    tracing::warn!("stdout is too slow: dropped {dropped} function log lines");
                }
            });
            backlog.is_writing = false;
            changed.notify_all();
        }
    }

    pub(super) fn add(&self, line: &str) {
        let (backlog, changed) = &*self.0;
        let mut backlog = backlog.lock();
        if backlog.text.len() < BACKLOG_BYTES {
            backlog.text.push_str(line);
        } else {
            backlog.dropped += 1;
        }
        changed.notify_all();
    }

    pub(super) fn flush(&self) {
        let (backlog, changed) = &*self.0;
        let is_behind = |backlog: &mut Backlog| backlog.is_writing || !backlog.text.is_empty();
        changed.wait_while_for(&mut backlog.lock(), is_behind, FLUSH_TIMEOUT);
    }
}
