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

use crate::{call::CallId, protocol};

/// Past this many unwritten lines we drop them: a stalled stdout must not stall calls.
const BACKLOG_LINES: usize = 4096;

#[derive(Clone)]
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
            let line = format!("[{} {call} {stream}] {text}\n", log.source);
            if log.output.lines.try_send(line).is_err() {
                log.output.dropped.fetch_add(1, Ordering::Relaxed);
            }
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
