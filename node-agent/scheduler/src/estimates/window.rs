//! Counts each revision's arrivals in FC's sliding window.
//!
//! One ring serves all revisions, so one that falls silent holds no memory.

use std::collections::VecDeque;

use slotmap::SlotMap;

use crate::Nanos;

/// Counts are exact while the window holds fewer arrivals than this.
const EXACT_ENTRIES: usize = 1 << 18;
/// Beyond that, a revision's arrivals within one such part of the window expire together.
const PARTS: u64 = 256;

slotmap::new_key_type! { pub(crate) struct TallyId; }

#[derive(Debug, Default)]
pub(crate) struct Window {
    pub(crate) length: Nanos,
    entries: VecDeque<Entry>,
    /// How many entries have left the ring, which turns a serial number into an index.
    expired: u64,
    tallies: SlotMap<TallyId, Tally>,
}

#[derive(Debug)]
struct Entry {
    at: Nanos,
    tally: TallyId,
    calls: u64,
}

#[derive(Debug, Default)]
struct Tally {
    calls: u64,
    /// The serial number of its newest entry, which is in the ring unless `calls` is 0.
    newest: u64,
}

impl Window {
    pub(crate) fn open(&mut self) -> TallyId {
        self.tallies.insert(Tally::default())
    }

    pub(crate) fn close(&mut self, tally: TallyId) {
        self.tallies.remove(tally);
    }

    /// Adds an arrival, and counts those in `(now - length, now]`.
    pub(crate) fn record(&mut self, now: Nanos, id: TallyId) -> u64 {
        self.expire(now);
        let tally = &mut self.tallies[id];
        let crowded = tally.calls > 0 && self.entries.len() >= EXACT_ENTRIES;
        tally.calls += 1;
        if crowded {
            let newest = &mut self.entries[(tally.newest - self.expired) as usize];
            if now - newest.at <= self.length / PARTS {
                newest.calls += 1;
                return tally.calls;
            }
        }
        tally.newest = self.expired + self.entries.len() as u64;
        self.entries.push_back(Entry {
            at: now,
            tally: id,
            calls: 1,
        });
        tally.calls
    }

    /// As of the latest arrival of any revision.
    pub(crate) fn count(&self, id: TallyId) -> u64 {
        self.tallies[id].calls
    }

    fn expire(&mut self, now: Nanos) {
        while let Some(entry) = self.entries.pop_front_if(|old| now - old.at >= self.length) {
            self.expired += 1;
            if let Some(tally) = self.tallies.get_mut(entry.tally) {
                tally.calls -= entry.calls;
            }
        }
    }
}

#[cfg(test)]
mod tests;
