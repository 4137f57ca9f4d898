//! Puts the lines of several nodes in order, and prints them.

#[cfg(test)]
mod tests;

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use anyhow::Context;
use corelane_lab::text::{printable, printable_with_tabs};
use corelane_proto::{LogBatch, LogGap, LogLine};
use jiff::Timestamp;
use serde_json::json;

use crate::exit;

pub(super) struct Pending {
    is_json: bool,
    /// Each with its node.
    lines: Vec<(Arc<str>, LogLine)>,
    gaps: Vec<(Arc<str>, LogGap)>,
}

impl Pending {
    pub(super) fn new(is_json: bool) -> Self {
        Self {
            is_json,
            lines: Vec::new(),
            gaps: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, batch: LogBatch) {
        let node: Arc<str> = batch.node.into();
        (self.lines).extend(batch.lines.into_iter().map(|line| (node.clone(), line)));
        (self.gaps).extend(batch.gaps.into_iter().map(|gap| (node.clone(), gap)));
    }

    pub(super) fn latest(&self) -> Option<u64> {
        self.lines.iter().map(|(_, line)| line.unix_nanos).max()
    }

    pub(super) fn keep_last(&mut self, count: usize) {
        self.sort();
        self.lines.drain(..self.lines.len().saturating_sub(count));
    }

    pub(super) fn show_through(&mut self, time: u64) -> anyhow::Result<()> {
        for (node, gap) in self.gaps.drain(..) {
            let (function, end) = (gap.function, timestamp(gap.through_unix_nanos));
            let missing = format!("{node} no longer keeps the lines of {function} up to {end}");
            eprintln!("warning: {}", printable(&missing));
        }
        let render = if self.is_json { json } else { text };
        let mut out = BufWriter::new(io::stdout().lock());
        let mut lines = self.take_through(time);
        let written = lines.try_for_each(|(node, line)| writeln!(out, "{}", render(&node, &line)));
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(exit::quietly(0)),
            written => written.context("cannot write the lines"),
        }
    }

    fn take_through(&mut self, time: u64) -> impl Iterator<Item = (Arc<str>, LogLine)> {
        self.sort();
        let due = (self.lines).partition_point(|(_, line)| line.unix_nanos <= time);
        self.lines.drain(..due)
    }

    fn sort(&mut self) {
        self.lines.sort_by_key(|(_, line)| line.unix_nanos);
    }
}

fn text(node: &str, line: &LogLine) -> String {
    let call = Some(&*line.call_id).filter(|id| !id.is_empty());
    let (time, call) = (timestamp(line.unix_nanos), call.unwrap_or("-"));
    let (function, stream, text) = (&line.function, &line.stream, &line.text);
    printable_with_tabs(&format!(
        "{time} [{node} {function} {call} {stream}] {text}"
    ))
}

fn json(node: &str, line: &LogLine) -> String {
    let fields = json!({
        "timestamp": timestamp(line.unix_nanos),
        "node": node,
        "function": line.function,
        "revision": line.revision,
        "callId": Some(&line.call_id).filter(|id| !id.is_empty()),
        "stream": line.stream,
        "message": line.text,
    });
    fields.to_string()
}

fn timestamp(unix_nanos: u64) -> String {
    let time = Timestamp::from_nanosecond(unix_nanos.into());
    format!("{:.6}", time.unwrap_or_default())
}
