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

use corelane_sandbox::Log;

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

    pub(crate) fn for_function(&self, function: Arc<str>) -> Log {
        let (lines, dropped) = (self.lines.clone(), self.dropped.clone());
        Arc::new(move |stream, text| {
            let line = format!("[{function} {stream}] {}\n", printable(text));
            if lines.try_send(line).is_err() {
                dropped.fetch_add(1, Ordering::Relaxed);
            }
        })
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
