//! The recent lines of every function, in bounded memory.
//!
//! Room is made in the largest function of the largest namespace, so a flood displaces only what
//! is over an equal share. A reader is just a time: it holds nothing here, however slow it is.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    sync::Arc,
};

use corelane_proto::LogGap;

use super::{
    largest_first::{Evict, LargestFirst},
    line::Line,
};
use crate::common::call::CallId;

const BATCH_BYTES: usize = 64 << 10;

/// An empty name stands for all.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) call: Option<CallId>,
}

pub(crate) struct Batch {
    pub(crate) lines: Vec<Arc<Line>>,
    pub(crate) gaps: Vec<LogGap>,
    /// Where the next one begins.
    pub(crate) through: u64,
}

pub(super) struct Store {
    namespaces: LargestFirst<LargestFirst<Kept>>,
    limit: usize,
    latest: u64,
}

/// One function's lines, oldest first.
struct Kept {
    function: Arc<str>,
    lines: VecDeque<Arc<Line>>,
    bytes: usize,
    /// The time of the last line that it has evicted.
    evicted_through: u64,
}

impl Store {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            namespaces: LargestFirst::default(),
            limit,
            latest: 0,
        }
    }

    /// Only lines that carry this very string are kept. That leaves out the last lines of a
    /// function that was forgotten, even if its name is in use again.
    pub(super) fn open(&mut self, function: &str) -> Arc<str> {
        let (namespace, name) = split(function);
        let empty = || Kept {
            function: function.into(),
            lines: VecDeque::new(),
            bytes: 0,
            evicted_through: 0,
        };
        self.namespaces.admit(namespace, LargestFirst::default);
        let admit =
            |functions: &mut LargestFirst<Kept>| functions.admit(name, empty).function.clone();
        self.namespaces.change(namespace, admit).unwrap_or_default()
    }

    pub(super) fn forget(&mut self, function: &str) {
        let (namespace, name) = split(function);
        let was_last = self.namespaces.change(namespace, |functions| {
            functions.remove(name);
            functions.is_empty()
        });
        if was_last == Some(true) {
            self.namespaces.remove(namespace);
        }
    }

    /// Later than any that it has given before, whatever the clock does.
    pub(super) fn stamp(&mut self, now: u64) -> u64 {
        self.latest = now.max(self.latest + 1);
        self.latest
    }

    pub(super) fn add(&mut self, mut line: Line) -> Arc<Line> {
        line.time = self.stamp(line.time);
        let line = Arc::new(line);
        let (namespace, name) = split(&line.source.function);
        self.namespaces.change(namespace, |functions| {
            functions.change(name, |kept| kept.add(&line))
        });
        while self.namespaces.bytes() > self.limit {
            self.namespaces.evict();
        }
        line
    }

    pub(super) fn tail(&self, selection: &Selection, count: usize) -> u64 {
        let newest = (self.select(selection))
            .flat_map(|kept| kept.after(0, selection.call).rev().take(count));
        let mut times: Vec<_> = newest.map(|line| Reverse(line.time)).collect();
        match count.checked_sub(1) {
            None => self.latest,
            Some(last) if last < times.len() => times.select_nth_unstable(last).1.0 - 1,
            Some(_) => 0,
        }
    }

    /// The last `count` of a function's lines that are `wanted`, oldest first.
    pub(super) fn last(
        &self,
        function: &str,
        wanted: impl Fn(&Line) -> bool,
        count: usize,
    ) -> Vec<Arc<Line>> {
        let (namespace, name) = split(function);
        let kept = (self.namespaces.select(namespace)).flat_map(|it| it.select(name));
        let newest = kept.flat_map(|it| it.lines.iter().rev());
        let mut lines: Vec<_> = newest
            .filter(|it| wanted(it))
            .take(count)
            .cloned()
            .collect();
        lines.reverse();
        lines
    }

    /// As many of the lines between the two times as fit in a batch.
    pub(super) fn read(&self, selection: &Selection, after: u64, until: u64) -> Batch {
        let mut sources: Vec<_> = (self.select(selection))
            .filter(|kept| kept.lines.back().is_some_and(|last| last.time > after))
            .map(|kept| kept.after(after, selection.call).peekable())
            .collect();
        let mut heads: BinaryHeap<_> = (sources.iter_mut().enumerate())
            .filter_map(|(index, source)| Some(Reverse((source.peek()?.time, index))))
            .collect();
        let (mut lines, mut bytes, mut through) = (Vec::new(), 0, until.max(after));
        while let Some(Reverse((time, index))) = heads.pop().filter(|head| head.0.0 <= until) {
            if bytes >= BATCH_BYTES {
                through = time - 1;
                break;
            }
            let source = &mut sources[index];
            lines.extend(source.next().inspect(|it| bytes += it.bytes()).cloned());
            heads.extend(source.peek().map(|next| Reverse((next.time, index))));
        }
        // A gap is told once, in the batch where it ends. The last batch tells all the rest.
        let is_due = |end: u64| end > after && (end <= through || through >= until);
        let gaps = (self.select(selection))
            .filter(|kept| is_due(kept.evicted_through))
            .map(|kept| LogGap {
                function: kept.function.to_string(),
                through_unix_nanos: kept.evicted_through,
            });
        Batch {
            gaps: gaps.collect(),
            lines,
            through,
        }
    }

    fn select(&self, selection: &Selection) -> impl Iterator<Item = &Kept> {
        let namespaces = self.namespaces.select(&selection.namespace);
        namespaces.flat_map(|functions| functions.select(&selection.name))
    }
}

impl Kept {
    fn add(&mut self, line: &Arc<Line>) {
        if Arc::ptr_eq(&self.function, &line.source.function) {
            self.bytes += line.bytes();
            self.lines.push_back(line.clone());
        }
    }

    fn after(
        &self,
        time: u64,
        call: Option<CallId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Line>> {
        let first = self.lines.partition_point(|line| line.time <= time);
        (self.lines.range(first..)).filter(move |line| call.is_none() || line.call == call)
    }
}

impl Evict for Kept {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn evict(&mut self) {
        if let Some(line) = self.lines.pop_front() {
            self.bytes -= line.bytes();
            self.evicted_through = line.time;
        }
        if self.lines.len() < self.lines.capacity() / 4 {
            self.lines.shrink_to(2 * self.lines.len());
        }
    }
}

fn split(function: &str) -> (&str, &str) {
    function.split_once('/').unwrap_or_default()
}
