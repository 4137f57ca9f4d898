//! Puts together what several nodes know of one call.

use corelane_model::Strategy;
use corelane_proto::{ExplainResponse, Explanation, Stage};

/// A part that took less than one in this many of the whole is not worth advice.
const NOTABLE: u64 = 10;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) node: &'a str,
    pub(super) call: &'a Explanation,
}

pub(super) struct Records<'a> {
    /// In the order that the call came to them.
    pub(super) by_node: Vec<Record<'a>>,
    /// Where it ended or is now, as far as is known.
    pub(super) last: Record<'a>,
}

/// Where a call's time went, in microseconds.
pub(super) struct Parts {
    /// On the node that forwarded it, and on the way.
    pub(super) before_move: u64,
    pub(super) queue: u64,
    pub(super) eviction: u64,
    pub(super) cold_start: u64,
    pub(super) running: u64,
    pub(super) paused: u64,
}

impl<'a> Records<'a> {
    /// `None` if no node knows the call.
    pub(super) fn new(answers: &'a [ExplainResponse]) -> Option<Self> {
        let record = |answer: &'a ExplainResponse| {
            let (node, call) = (&answer.node, answer.call.as_ref()?);
            Some(Record { node, call })
        };
        let mut by_node: Vec<_> = answers.iter().filter_map(record).collect();
        by_node.sort_by_key(|record| record.call.from_peer_after_micros);
        let first = *by_node.first()?;
        // Any peer that it went to has sent it back.
        let stayed = first.call.from_peer_after_micros.is_none() && first.call.moved_to.is_empty();
        let last = if stayed { first } else { *by_node.last()? };
        Some(Self { by_node, last })
    }

    /// The record that says best what the caller got.
    pub(super) fn outcome(&self) -> &'a Explanation {
        let first = self.by_node[0].call;
        match first.from_peer_after_micros {
            None => first,
            Some(_) => self.last.call,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.outcome().stage() == Stage::Ended
    }

    pub(super) fn parts(&self) -> Parts {
        let call = self.last.call;
        let timings = call.timings.unwrap_or_default();
        let before_move = call
            .from_peer_after_micros
            .unwrap_or(call.moved_after_micros);
        Parts {
            before_move,
            queue: timings.queue_micros.saturating_sub(before_move),
            eviction: call.eviction_micros,
            cold_start: (timings.cold_start_micros).saturating_sub(call.eviction_micros),
            running: timings.run_micros,
            paused: timings.paused_micros,
        }
    }

    pub(super) fn is_notable(&self, part: u64) -> bool {
        part > 0 && part >= self.outcome().total_micros / NOTABLE
    }
}

/// `None` for one that this release does not know.
pub(super) fn strategy(call: &Explanation) -> Option<Strategy> {
    call.strategy.parse().ok()
}
