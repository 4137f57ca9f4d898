//! How long a call would wait for a core, given what is ahead of it.
//!
//! Calls are ordered by a key that follows the strategy's priority. Queued ones are piled up in
//! bands of keys, so that a forecast costs the same however many there are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{MILLISECOND, Nanos, RevisionId};

/// The first ends at a millisecond, and each is twice as wide as the last.
pub(crate) const BANDS: usize = 24;
/// A deep pile is spread over the cores in this many parts for each.
const PARTS: u64 = 4;

pub(crate) fn band(key: Nanos) -> usize {
    let doublings = (key / MILLISECOND).checked_ilog2();
    doublings.map_or(0, |it| (it as usize + 1).min(BANDS - 1))
}

/// What a call is expected to take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    /// The lowest goes first.
    pub(crate) key: Nanos,
    pub(crate) time: Nanos,
    /// For how long it holds a core.
    pub(crate) work: Nanos,
    /// The time to start a sandbox for it.
    pub(crate) start: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pile {
    pub(crate) calls: u64,
    pub(crate) work: u128,
}

/// A call that has begun, or a sandbox that is starting for one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Begun {
    pub(crate) revision: RevisionId,
    pub(crate) is_start: bool,
    /// It gives way to calls with a lower key.
    pub(crate) key: Nanos,
    pub(crate) left: Nanos,
    /// Whether it wants a core of its own.
    pub(crate) is_heavy: bool,
}

/// How calls get the cores.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Discipline {
    InOrder,
    /// All run at once, and so many have begun.
    AllAtOnce(u64),
}

/// A node at one instant.
#[derive(Debug)]
pub(crate) struct Forecast {
    pub(crate) cores: usize,
    pub(crate) discipline: Discipline,
    /// What waiting has taken off the queued calls' keys.
    pub(crate) seniority: Nanos,
    /// By key.
    pub(crate) begun: Vec<Begun>,
    pub(crate) piles: [Pile; BANDS],
    /// The calls that are on their way from peers, which the piles count too.
    pub(crate) booked: Vec<(RevisionId, Need)>,
}

/// Deals out the work in order of key, each piece to the core that is free first.
struct Sweep<'a> {
    forecast: &'a Forecast,
    free_at: BinaryHeap<Reverse<Nanos>>,
    next_begun: usize,
    next_band: usize,
}

impl Pile {
    pub(crate) fn add(&mut self, calls: u64, need: Need) {
        self.calls += calls;
        self.work += u128::from(calls) * u128::from(need.work);
    }

    pub(crate) fn remove(&mut self, calls: u64, need: Need) {
        self.calls -= calls;
        self.work -= u128::from(calls) * u128::from(need.work);
    }
}

impl Forecast {
    pub(crate) fn runs_all_at_once(&self) -> bool {
        matches!(self.discipline, Discipline::AllAtOnce(_))
    }

    pub(crate) fn book(&mut self, revision: RevisionId, need: Need) {
        self.piles[band(need.key)].add(1, need);
        self.booked.push((revision, need));
    }

    /// The time that a call would lose for want of a core. `behind` is how many in its pile are
    /// not ahead of it, itself included if it is there.
    pub(crate) fn wait(&self, need: Need, behind: u64) -> Nanos {
        let Discipline::AllAtOnce(begun) = self.discipline else {
            return Sweep::new(self).reach(need.key, behind);
        };
        let queued: u64 = self.piles.iter().map(|pile| pile.calls).sum();
        let cores = self.cores.max(1) as u64;
        let excess = (begun + queued + 1).saturating_sub(behind + cores);
        need.time.saturating_mul(excess) / cores
    }

    /// The wait for a core in each band, up to the last that differs.
    pub(crate) fn waits(&self) -> Vec<Nanos> {
        let mut sweep = Sweep::new(self);
        let wait = |band| {
            // The lowest key of the band, as a figure that is too good costs only a message.
            let key = (1_u64 << band >> 1) * MILLISECOND;
            let need = Need {
                time: key,
                ..Need::default()
            };
            match self.discipline {
                Discipline::AllAtOnce(_) => self.wait(need, 0),
                Discipline::InOrder => sweep.reach(key, 0),
            }
        };
        let mut waits: Vec<_> = (0..BANDS).map(wait).collect();
        while matches!(waits[..], [.., one, last] if one == last) {
            waits.pop();
        }
        waits
    }
}

impl<'a> Sweep<'a> {
    fn new(forecast: &'a Forecast) -> Self {
        Self {
            forecast,
            free_at: vec![Reverse(0); forecast.cores].into(),
            next_begun: 0,
            next_band: 0,
        }
    }

    /// When a core is free for a call with this key, which must not be below the last one asked.
    fn reach(&mut self, key: Nanos, behind: u64) -> Nanos {
        let own = band(key);
        while self.next_band <= band(key.saturating_add(self.forecast.seniority)) {
            self.deal_begun(key.min(MILLISECOND << self.next_band));
            let pile = self.forecast.piles[self.next_band];
            let ahead = (pile.calls).saturating_sub(if self.next_band == own { behind } else { 0 });
            let parts = ahead.min(PARTS * self.forecast.cores as u64);
            if parts > 0 {
                let each = pile.work / u128::from(pile.calls);
                let part = each * u128::from(ahead) / u128::from(parts);
                (0..parts).for_each(|_| self.deal(part.try_into().unwrap_or(Nanos::MAX)));
            }
            self.next_band += 1;
        }
        self.deal_begun(key);
        self.free_at.peek().map_or(Nanos::MAX, |first| first.0)
    }

    fn deal_begun(&mut self, key: Nanos) {
        while let Some(begun) = self.forecast.begun.get(self.next_begun)
            && begun.key <= key
        {
            self.next_begun += 1;
            if begun.is_heavy {
                self.deal(begun.left);
            }
        }
    }

    fn deal(&mut self, work: Nanos) {
        if let Some(mut first) = self.free_at.peek_mut() {
            first.0 = first.0.saturating_add(work);
        }
    }
}
