//! Looks for peers for the calls that are queued. They stay in the queue while they are on offer.

use super::line::{BATCH, Line, Tracked};
use super::message::{MOST_OFFERS, Mode, Offer, Terms, Wait, allowance};
use super::peers::{Health, LONGEST_DELAY, Peers, SHORTEST_DELAY, SLOW_ANSWER};
use super::selector::Selector;
use crate::forecast::{BANDS, Forecast, Need, band};
use crate::{CallKey, MILLISECOND, Nanos, Request, Scheduler};

const ALWAYS_ACCEPTABLE: Nanos = 5 * MILLISECOND;

#[derive(Debug)]
pub(super) struct QueuedCalls<F> {
    lines: [Line<F>; BANDS],
    next_search: Option<Nanos>,
}

/// The offers of one message, each with what to remember of it.
type Batch<F> = Vec<(Offer<F>, (CallKey, Terms))>;

impl<F: Clone> QueuedCalls<F> {
    pub(super) fn new() -> Self {
        Self {
            lines: std::array::from_fn(|_| Line::new()),
            next_search: None,
        }
    }

    pub(super) fn track<P: Clone + Eq>(
        &mut self,
        scheduler: &Scheduler,
        peers: &Peers<P>,
        call: CallKey,
        name: &F,
        request: Request,
    ) {
        let Some((since, need)) = scheduler.predictor().waiting(call) else {
            return;
        };
        let tracked = Tracked {
            call,
            name: name.clone(),
            request,
            since,
        };
        self.lines[band(need.key)].push(scheduler, tracked);
        if !peers.is_empty() {
            let soonest = since.saturating_add(SHORTEST_DELAY);
            self.search_by(soonest.max(peers.next_probe(band(need.key))));
        }
    }

    /// For a new call that could still move once it is queued.
    pub(super) fn acceptable_wait(
        &mut self,
        now: Nanos,
        scheduler: &Scheduler,
        need: Need,
    ) -> Nanos {
        let line = &mut self.lines[band(need.key)];
        line.prune(scheduler);
        acceptable_wait(now, line, need)
    }

    pub(super) fn rotate(&mut self) {
        self.lines.iter_mut().for_each(Line::rotate);
    }

    pub(super) fn next_search(&self) -> Option<Nanos> {
        self.next_search
    }

    pub(super) fn search_soon(&mut self, now: Nanos) {
        if self.lines.iter().any(|line| line.oldest().is_some()) {
            self.next_search = Some(now);
        }
    }

    /// Says whether one is due. Only `search` plans the next.
    pub(super) fn begin_search(&mut self, now: Nanos) -> bool {
        self.next_search.take_if(|due| *due <= now).is_some()
    }

    /// The calls that would gain from a move, and the peer that the first of them chose.
    pub(super) fn search<P: Clone + Eq>(
        &mut self,
        mode: Mode,
        scheduler: &Scheduler,
        forecast: &Forecast,
        selector: &mut Selector<P>,
    ) -> Option<(P, Batch<F>)> {
        let (now, mut peer, mut batch) = (selector.now(), None, Vec::new());
        for band in 0..BANDS {
            self.lines[band].prune(scheduler);
            let (line, room) = (&self.lines[band], MOST_OFFERS - batch.len());
            // The newest call of a line has the longest to wait.
            let offer = |rank| {
                let it = line.newest(rank)?;
                let (_, need) = scheduler.predictor().waiting(it.call)?;
                let wait = match mode {
                    Mode::Leaving => any_wait(selector, &mut peer, need)?,
                    Mode::Open | Mode::Closed => {
                        let wait = scheduler.predictor().wait_of_queued(
                            forecast,
                            it.call,
                            need,
                            rank as u64,
                        );
                        let most = allowance(wait, need, &it.request)?;
                        let most = most.min(acceptable_wait(now, line, need));
                        wait_within(selector, &mut peer, need, most)?
                    }
                };
                let terms = Terms { need, wait };
                Some((Offer::new(&it.name, it.request, terms), (it.call, terms)))
            };
            batch.extend((0..BATCH.min(room)).map_while(offer));
            self.plan_search(now, band, selector.peers().next_probe(band));
        }
        let peer = peer?;
        // The answer brings the next search, unless it is late.
        self.next_search = Some(now.saturating_add(SLOW_ANSWER + 1));
        Some((peer, batch))
    }

    /// Looks again when unknown peers may be asked, or else ever more rarely as the calls age.
    fn plan_search(&mut self, now: Nanos, band: usize, next_probe: Nanos) {
        let Some(newest) = self.lines[band].newest(0) else {
            return;
        };
        let age = now.saturating_sub(newest.since);
        let routine = now.saturating_add(age.clamp(SHORTEST_DELAY, LONGEST_DELAY));
        self.search_by(if next_probe > now {
            next_probe
        } else {
            routine
        });
    }

    fn search_by(&mut self, due: Nanos) {
        self.next_search = Some(self.next_search.map_or(due, |it| it.min(due)));
    }
}

/// What a call of the line settles for. While another peer may well have a core free, it is
/// better off asking on than spending its move on a wait that is merely shorter.
fn acceptable_wait<F>(now: Nanos, line: &Line<F>, need: Need) -> Nanos {
    let searched = line.oldest().map_or(0, |it| now.saturating_sub(it.since));
    (need.time / 4 + ALWAYS_ACCEPTABLE).saturating_add(searched)
}

/// For a call that has to go to `peer`, which it chooses if there is none yet.
fn any_wait<P: Clone + Eq>(
    selector: &mut Selector<P>,
    peer: &mut Option<P>,
    need: Need,
) -> Option<Wait> {
    if peer.is_none() {
        *peer = Some(selector.any_willing(need.key)?);
    }
    Some(Wait::Any)
}

/// What a call may lose at `peer`, which it chooses if there is none yet.
fn wait_within<P: Clone + Eq>(
    selector: &mut Selector<P>,
    peer: &mut Option<P>,
    need: Need,
    allowance: Nanos,
) -> Option<Wait> {
    if let Some(peer) = peer {
        return selector.wait_at(peer, allowance);
    }
    let (best, wait) = selector.best(need.key, allowance, Health::Slow)?;
    *peer = Some(best);
    Some(wait)
}
