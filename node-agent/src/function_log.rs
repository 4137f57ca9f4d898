//! Copies functions' log lines to our stdout.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

use corelane_crds::Revision;
use corelane_sandbox::Log;
use parking_lot::Mutex;

use crate::{call::CallId, protocol};

/// Past this many unwritten lines we drop them: a stalled stdout must not stall calls.
const BACKLOG_LINES: usize = 4096;

pub(crate) struct FunctionLog {
    lines: SyncSender<String>,
    dropped: Arc<AtomicU64>,
}

impl FunctionLog {
    pub(crate) fn start() -> Self {
        let (lines, backlog) = sync_channel::<String>(BACKLOG_LINES);
        let dropped = Arc::new(AtomicU64::new(0));
        let unreported = dropped.clone();
        thread::spawn(move || {
            for line in backlog {
                let _ = io::stdout().write_all(line.as_bytes());
                let count = unreported.swap(0, Ordering::Relaxed);
                if count > 0 {
                    tracing::warn!("stdout is too slow: dropped {count} function log lines");
                }
            }
        });
        Self { lines, dropped }
    }

    /// For one sandbox. Each line is marked with the call that `tag` last named.
    pub(crate) fn for_sandbox(&self, revision: &Revision, tag: LogTag) -> Log {
        let (lines, dropped) = (self.lines.clone(), self.dropped.clone());
        let source = format!("{} {}", revision.key(), revision.id);
        let marker = protocol::log_marker(revision);
        Arc::new(move |stream, line| {
            let text = match marker.and_then(|marker| line.strip_suffix(marker)) {
                Some("") => return,
                unmarked => printable(unmarked.unwrap_or(line)),
            };
            let call = tag.0.lock().map_or("-".to_owned(), |id| id.to_string());
            let line = format!("[{source} {call} {stream}] {text}\n");
            if lines.try_send(line).is_err() {
                dropped.fetch_add(1, Ordering::Relaxed);
            }
        })
    }
}

/// A sandbox's current or latest call.
#[derive(Clone, Default)]
pub(crate) struct LogTag(Arc<Mutex<Option<CallId>>>);

impl LogTag {
    pub(crate) fn set(&self, call: CallId) {
        *self.0.lock() = Some(call);
    }
}

/// Escapes what could move a terminal's cursor or begin a line of its own.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
