//! Copies functions' log lines to our stdout.

use std::{
    io::{self, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use corelane_crds::Revision;
use corelane_sandbox::Log;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{call::CallId, protocol};

/// Past this much unwritten text we drop lines: a stalled stdout must not stall calls.
/// It holds the largest bursts of several sandboxes at once.
const BACKLOG_BYTES: usize = 16 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct FunctionLog(Arc<(Mutex<Backlog>, Condvar)>);

#[derive(Default)]
struct Backlog {
    text: String,
    dropped: u64,
    is_writing: bool,
}

impl FunctionLog {
    pub(crate) fn start() -> Self {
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

    fn add(&self, line: &str) {
        let (backlog, changed) = &*self.0;
        let mut backlog = backlog.lock();
        if backlog.text.len() < BACKLOG_BYTES {
            backlog.text.push_str(line);
        } else {
            backlog.dropped += 1;
        }
        changed.notify_all();
    }

    /// Blocks for a moment, for the last lines before we exit.
    pub(crate) fn flush(&self) {
        let (backlog, changed) = &*self.0;
        let is_behind = |backlog: &mut Backlog| backlog.is_writing || !backlog.text.is_empty();
        changed.wait_while_for(&mut backlog.lock(), is_behind, FLUSH_TIMEOUT);
    }

    pub(crate) fn for_revision(&self, revision: &Revision) -> Arc<RevisionLog> {
        Arc::new(RevisionLog {
            output: self.clone(),
            source: format!("{} {}", revision.key(), revision.id),
            marker: protocol::log_marker(revision),
        })
    }
}

pub(crate) struct RevisionLog {
    output: FunctionLog,
    source: String,
    marker: Option<&'static str>,
}

impl RevisionLog {
    /// `None` is for a sandbox that has had no call yet.
    pub(crate) fn for_call(self: &Arc<Self>, call: Option<CallId>) -> Log {
        let log = self.clone();
        Arc::new(move |stream, line| {
            let text = match log.marker.and_then(|marker| line.strip_suffix(marker)) {
                Some("") => return,
                unmarked => printable(unmarked.unwrap_or(line)),
            };
            let call = call.map_or("-".to_owned(), |id| id.to_string());
            log.output
                .add(&format!("[{} {call} {stream}] {text}\n", log.source));
        })
    }
}

/// Escapes what could move a terminal's cursor or begin a line of its own.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let is_separator = matches!(character, '\u{2028}' | '\u{2029}');
        if is_separator || character.is_control() && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
