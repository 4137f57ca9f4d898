//! Functions' log lines: copied to our stdout, and kept for `corelane logs`.

mod largest_first;
mod line;
mod stdout;
mod store;

use std::{ops::Range, sync::Arc};

use corelane_model::{Revision, text::printable_with_tabs};
use corelane_sandbox::Log;
use corelane_telemetry::logging;
use parking_lot::Mutex;

use self::{
    line::{Line, Source},
    stdout::Stdout,
    store::Store,
};
pub(crate) use self::{
    line::{now, stamp},
    store::{Batch, Selection},
};
use crate::common::call::CallId;

/// For all functions together.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct FunctionLog {
    stdout: Stdout,
    is_json: bool,
    store: Arc<Mutex<Store>>,
}

impl FunctionLog {
    pub(crate) fn start() -> Self {
        Self {
            stdout: Stdout::start(),
            is_json: logging::is_json(),
            store: Arc::new(Mutex::new(Store::new(KEPT_BYTES))),
        }
    }

    /// Blocks for a moment, for the last lines before we exit.
    pub(crate) fn flush(&self) {
        self.stdout.flush();
    }

    /// `marker` is text that belongs to the function's protocol, and not in its log.
    pub(crate) fn for_revision(
        &self,
        revision: &Revision,
        marker: Option<&'static str>,
    ) -> Arc<RevisionLog> {
        let source = Source {
            function: self.store.lock().open(&revision.key()),
            revision: revision.id.to_string(),
        };
        Arc::new(RevisionLog {
            output: self.clone(),
            source: Arc::new(source),
            marker,
            is_concurrent: revision.concurrency > 1,
        })
    }

    /// Whoever gets the name next must not get the lines.
    pub(crate) fn forget(&self, function: &str) {
        self.store.lock().forget(function);
    }

    /// A time that no line so far has passed, and every later line will.
    pub(crate) fn mark(&self) -> u64 {
        self.store.lock().stamp(now())
    }

    /// The time after which the last `count` lines come.
    pub(crate) fn tail(&self, selection: &Selection, count: usize) -> u64 {
        self.store.lock().tail(selection, count)
    }

    pub(crate) fn read(&self, selection: &Selection, after: u64, until: u64) -> Batch {
        self.store.lock().read(selection, after, until)
    }

    fn add(&self, line: Line) {
        let line = self.store.lock().add(line);
        self.stdout.add(&match self.is_json {
            true => line.to_json(),
            false => line.to_text(),
        });
    }
}

/// Each sandbox has its own.
pub(crate) struct RevisionLog {
    output: FunctionLog,
    source: Arc<Source>,
    marker: Option<&'static str>,
    is_concurrent: bool,
}

impl RevisionLog {
    /// A call's last lines, and whether other calls' may be among them. A concurrent sandbox's lines
    /// name no call, so there they are all that it printed `during` the call.
    pub(crate) fn last_lines(
        &self,
        call: CallId,
        during: Range<u64>,
        count: usize,
    ) -> (Vec<String>, bool) {
        let is_wanted = |line: &Line| match self.is_concurrent {
            true => Arc::ptr_eq(&line.source, &self.source) && during.contains(&line.time),
            false => line.call == Some(call),
        };
        let lines = (self.output.store.lock()).last(&self.source.function, is_wanted, count);
        let texts = lines.iter().map(|line| line.text.to_string());
        (texts.collect(), self.is_concurrent)
    }

    /// `None` is for lines that belong to no call.
    pub(crate) fn for_call(self: &Arc<Self>, call: Option<CallId>) -> Log {
        let log = self.clone();
        Arc::new(move |stream, line| {
            let text = match log.marker.and_then(|marker| line.strip_suffix(marker)) {
                Some("") => return,
                unmarked => printable_with_tabs(unmarked.unwrap_or(line)),
            };
            log.output.add(Line {
                time: now(),
                source: log.source.clone(),
                call,
                stream,
                text: text.into(),
            });
        })
    }
}
