//! The last lines that a function printed for a call that failed.

use std::{ops::Range, time::Duration};

use corelane_proto::Output;

use super::Found;
use crate::{
    node::Node,
    observe::{
        contention::start_of,
        function_log,
        recent::{Category, Record},
    },
};

const MOST_LINES: usize = 15;
const MOST_LINE_BYTES: usize = 512;
/// A server may print its error after it has answered. In a shared sandbox we allow it the first
/// of these times, and up to the second while no other call runs.
const AFTER_REPLY: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

impl Node {
    /// `None` unless the call failed in a sandbox here. Only readers of its logs may see this.
    pub(crate) async fn output(&self, found: &Found) -> Option<Output> {
        let call = &found.record;
        let rare = call.rare();
        let sandbox = rare.sandbox.filter(|_| rare.has_failed)?;
        let span = self.span_of(found).await;
        let (lines, is_mixed) = sandbox.log.last_lines(call.id, span, MOST_LINES);
        let revisions: Vec<_> = {
            let state = self.0.state.lock();
            let ids = state.functions.get(&call.function)?.revisions();
            ids.map(|id| state.revisions[id].revision.clone()).collect()
        };
        let tokens = self.0.tokens.secrets(&call.function);
        let mask = |line| {
            let masks = revisions.iter();
            let mut line: String = masks.fold(line, |line, it| it.mask_also(&line, &tokens));
            line.truncate(line.floor_char_boundary(MOST_LINE_BYTES));
            line
        };
        Some(Output {
            lines: lines.into_iter().map(mask).collect(),
            is_mixed,
            is_withheld: false,
        })
    }

    /// When a shared sandbox may have printed for the call.
    async fn span_of(&self, found: &Found) -> Range<u64> {
        let call = &found.record;
        let [least, mut end] = AFTER_REPLY.map(|it| call.end() + it);
        let mut see = |other: &Record| {
            if other.function == call.function && other.end() > call.end() {
                end = end.min(start_of(other).max(least));
            }
        };
        found.begun.iter().for_each(|(it, _)| see(it));
        self.0.recent.read(Category::Runs, see).await;
        let timings = call.timings();
        let began = call.end().saturating_sub(timings.run + timings.paused);
        let [from, to] = [began, end].map(|it| function_log::stamp(self.epoch() + it));
        from..to
    }
}
