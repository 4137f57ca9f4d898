//! Looks for peers for the calls that are queued. They keep their places while they are on offer.

use std::time::Duration;

use super::exchanges::{Offered, Purpose};
use super::line::{BATCH, Line, Tracked};
use super::message::allowance;
use super::peers::{Fault, PROMPT};
use super::{Leaver, MOST_OFFERS, Mode, Offer, Spill, Step};
use crate::forecast::{BANDS, Forecast, Need, band};
use crate::{CallId, MILLISECOND, Nanos, Request, SECOND, Scheduler};

const LEAST_PATIENCE: Nanos = 5 * MILLISECOND;
const SHORTEST_PAUSE: Nanos = MILLISECOND;
const LONGEST_PAUSE: Nanos = SECOND;

/// For how long no stranger is asked about a band. It grows while they decline.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pause {
    pub(super) until: Nanos,
    length: Nanos,
}

/// A call that would gain from a move, by its place in its line.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    need: Need,
    allowance: Nanos,
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// Lets a call that the scheduler has just been given move later, unless it runs already.
    pub fn track(&mut self, scheduler: &Scheduler, call: CallId, name: &F, request: Request) {
        let Some((since, need)) = scheduler.waiting(call) else {
            return;
        };
        let tracked = Tracked {
            call,
            name: name.clone(),
            request,
            since,
        };
        self.lines[band(need.key)].push(scheduler, tracked);
        if !self.peers.all.is_empty() {
            let soonest = since.saturating_add(SHORTEST_PAUSE);
            let due = soonest.max(self.pauses[band(need.key)].until);
            self.next_search = self.next_search.min(due);
        }
    }

    pub(super) fn search_afresh(&mut self) {
        self.pauses = Default::default();
        self.search_soon();
    }

    pub(super) fn search_soon(&mut self) {
        if self.lines.iter().any(|line| !line.calls.is_empty()) {
            self.next_search = self.now;
        }
    }

    pub(super) fn search(&mut self, scheduler: &mut Scheduler) {
        self.next_search = Nanos::MAX;
        if self.peers.all.is_empty() {
            return;
        }
        let forecast = self.forecast(scheduler);
        let (mut peer, mut offers, mut offered) = (None, Vec::new(), Vec::new());
        for line in 0..BANDS {
            self.lines[line].tidy(scheduler);
            for rank in 0..BATCH.min(MOST_OFFERS - offers.len()) {
                let Some(candidate) = self.candidate(scheduler, &forecast, line, rank) else {
                    break;
                };
                let Some(within) = self.place(&mut peer, candidate) else {
                    break;
                };
                let (it, need) = (&self.lines[line].calls[candidate.index], candidate.need);
                offers.push(Offer::new(&it.name, it.request, need, within));
                offered.push(Offered {
                    call: it.call,
                    key: need.key,
                    time: need.time,
                    within,
                });
            }
            self.plan_search(line);
        }
        if let Some(peer) = peer {
            // The answer brings the next search, unless it is late.
            self.next_search = self.now.saturating_add(PROMPT + 1);
            let load = self.load(scheduler);
            self.send(peer, load, offers, Purpose::Queued(offered));
        }
    }

    pub(super) fn conclude_search(
        &mut self,
        scheduler: &mut Scheduler,
        calls: &[Offered],
        peer: &P,
        taken: u32,
    ) {
        let mut judged = 0_u32;
        for (index, offered) in calls.iter().enumerate() {
            let is_taken = taken >> index & 1 == 1;
            // A band's first call has the most to gain, so it speaks for the rest.
            if judged >> band(offered.key) & 1 == 0 {
                judged |= 1 << band(offered.key);
                self.note_outcome(peer, offered.key, offered.time, offered.within, is_taken);
            }
            if is_taken && scheduler.is_waiting(offered.call) {
                scheduler.handle_cancel(Duration::from_nanos(self.now), offered.call);
                let (call, peer) = (Leaver::Queued(offered.call), peer.clone());
                self.steps.push_back(Step::Move { call, peer });
            }
        }
        if taken == 0 && self.mode == Mode::Leaving {
            // Calls that no peer serves must not hide those behind them.
            self.lines.iter_mut().for_each(Line::rotate);
        }
        self.search_soon();
    }

    pub(super) fn note_outcome(
        &mut self,
        peer: &P,
        key: Nanos,
        time: Nanos,
        within: Nanos,
        is_taken: bool,
    ) {
        self.peers.note_outcome(peer, key, within, is_taken);
        let pause = &mut self.pauses[band(key)];
        if is_taken {
            *pause = Pause::default();
            return;
        }
        pause.until = self.now.saturating_add(pause.length);
        let longer = (pause.length + pause.length / 2).max(time / 64);
        pause.length = longer.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }

    /// What a call of the line settles for. While another peer may well have a core free, it is
    /// better off asking on than spending its move on a wait that is merely shorter.
    pub(super) fn patience(&self, line: usize, need: Need) -> Nanos {
        let oldest = self.lines[line].calls.front();
        let searched = oldest.map_or(0, |it| self.now.saturating_sub(it.since));
        (need.time / 4 + LEAST_PATIENCE).saturating_add(searched)
    }

    /// The newest call of a line has the longest to wait, and has `rank` 0.
    fn candidate(
        &self,
        scheduler: &Scheduler,
        forecast: &Forecast,
        line: usize,
        rank: usize,
    ) -> Option<Candidate> {
        let calls = &self.lines[line].calls;
        let index = calls.len().checked_sub(rank + 1)?;
        let Tracked { call, request, .. } = &calls[index];
        let (_, need) = scheduler.waiting(*call)?;
        let allowance = if self.mode == Mode::Leaving {
            Nanos::MAX
        } else {
            let wait = scheduler.wait_of_queued(forecast, *call, need, rank as u64);
            allowance(wait, need, request)?.min(self.patience(line, need))
        };
        Some(Candidate {
            index,
            need,
            allowance,
        })
    }

    /// What the call may lose at `peer`, which the first call to find one chooses for the rest.
    fn place(&mut self, peer: &mut Option<P>, candidate: Candidate) -> Option<Nanos> {
        let (key, allowance) = (candidate.need.key, candidate.allowance);
        if self.mode == Mode::Leaving {
            if peer.is_none() && self.pauses[band(key)].until <= self.now {
                *peer = self.pick_any(&self.peers.all.clone(), Fault::Slow, |node, peer| {
                    !node.is_pondering(peer) && !node.peers.is_unwilling(node.now, peer, key)
                });
            }
            return peer.as_ref().map(|_| Nanos::MAX);
        }
        if let Some(peer) = peer {
            return allowance.checked_sub(self.peers.hop(self.now, peer));
        }
        let (found, within) = self.pick(key, allowance, Fault::Slow)?;
        *peer = Some(found);
        Some(within)
    }

    /// Looks again when strangers may be asked, or else ever more rarely as the line's calls age.
    fn plan_search(&mut self, line: usize) {
        let Some(newest) = self.lines[line].calls.back() else {
            return;
        };
        let age = self.now.saturating_sub(newest.since);
        let routine = self
            .now
            .saturating_add(age.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let until = self.pauses[line].until;
        let due = if until > self.now { until } else { routine };
        self.next_search = self.next_search.min(due);
    }
}
