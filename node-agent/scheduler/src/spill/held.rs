//! Calls that are offered as they arrive. They are held out of the scheduler for the answer, as
//! `Shared` and `Adaptive` may start a call at once that would finish sooner elsewhere.

use std::sync::Arc;
use std::time::Duration;

use super::exchanges::Purpose;
use super::message::allowance;
use super::peers::{Fault, PROMPT};
use super::{Answer, Leaver, Load, Mode, Offer, Route, Spill, Step, Ticket};
use crate::forecast::{Need, band};
use crate::{MILLISECOND, Nanos, Request, RevisionId, SECOND, Scheduler};

/// How many peers are asked for a good place, before a call stays or takes the better of them.
const CHOICES: usize = 2;
/// How many are asked in all for a call that has to go.
const MOST_TRIES: usize = 16;
/// None is asked after this long.
const LONGEST_ERRAND: Nanos = 5 * SECOND;
/// What such a call may wait in a good place.
const SHORT_WAIT: Nanos = 10 * MILLISECOND;

#[derive(Debug)]
pub(super) struct Held<P, F> {
    name: F,
    request: Request,
    need: Need,
    errand: Errand<P>,
    since: Nanos,
    tries: usize,
    /// What the peer that is being asked may let it wait.
    within: Nanos,
    asked: Vec<P>,
    /// The least loaded of those that declined only because it would have to wait.
    fallback: Option<(Nanos, P)>,
}

#[derive(Debug)]
enum Errand<P> {
    Spill { allowance: Nanos, release: Nanos },
    Leave,
    Away(Arc<[P]>),
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// For a call from a client, and not from a peer.
    pub fn route(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        function: RevisionId,
        name: &F,
        request: Request,
    ) -> Route {
        let is_leaving = self.mode == Mode::Leaving;
        if self.peers.all.is_empty() || (!is_leaving && scheduler.has_core_for(function)) {
            return Route::Here;
        }
        self.advance(now);
        let Some(need) = scheduler.need(function, &request) else {
            return Route::Here;
        };
        let errand = if is_leaving {
            Errand::Leave
        } else {
            let forecast = self.forecast(scheduler);
            let wait = scheduler.wait_of_new(&forecast, function, need, &request);
            // A call that would be refused, or would start at once, has no later chance.
            let can_ask_on = wait.is_some() && forecast.sharers.is_none();
            let wait = wait.unwrap_or(Nanos::MAX);
            let Some(mut allowance) = allowance(wait, need, &request) else {
                return Route::Here;
            };
            if can_ask_on {
                self.lines[band(need.key)].tidy(scheduler);
                allowance = allowance.min(self.patience(band(need.key), need));
            }
            let release = self.now.saturating_add(PROMPT.min(wait / 2));
            Errand::Spill { allowance, release }
        };
        let ticket = Ticket(self.next_serial());
        let held = Held::new(self.now, name, request, need, errand);
        if self.offer_held(Some(scheduler), ticket, held) {
            Route::Held(ticket)
        } else {
            Route::Here
        }
    }

    /// For a call of a function that only `servers` have.
    pub fn route_away(
        &mut self,
        now: Duration,
        name: &F,
        request: Request,
        servers: Arc<[P]>,
    ) -> Ticket {
        self.advance(now);
        let ticket = Ticket(self.next_serial());
        let held = Held::new(
            self.now,
            name,
            request,
            Need::default(),
            Errand::Away(servers),
        );
        if !self.offer_held(None, ticket, held) {
            self.steps.push_back(Step::Keep(ticket));
        }
        ticket
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.unhold(ticket);
    }

    pub(super) fn release_held(&mut self) {
        while let Some(&(due, ticket)) = self.releases.first()
            && due <= self.now
        {
            self.unhold(ticket);
            self.steps.push_back(Step::Keep(ticket));
        }
    }

    pub(super) fn conclude_held(
        &mut self,
        scheduler: &mut Scheduler,
        ticket: Ticket,
        peer: P,
        answer: &Answer,
    ) {
        let Some(mut held) = self.unhold(ticket) else {
            return;
        };
        let (need, is_taken) = (held.need, answer.taken & 1 == 1);
        if matches!(held.errand, Errand::Spill { .. }) {
            self.note_outcome(&peer, need.key, need.time, held.within, is_taken);
        }
        if is_taken {
            let call = Leaver::Held(ticket);
            return self.steps.push_back(Step::Move { call, peer });
        }
        if let Some(wait) = answer.load.wait(Nanos::MAX)
            && held.within < Nanos::MAX
            && held.fallback.as_ref().is_none_or(|best| wait < best.0)
        {
            held.fallback = Some((wait, peer));
        }
        if !self.offer_held(Some(scheduler), ticket, held) {
            self.steps.push_back(Step::Keep(ticket));
        }
    }

    /// Says whether there was a peer to ask.
    fn offer_held(
        &mut self,
        scheduler: Option<&mut Scheduler>,
        ticket: Ticket,
        mut held: Held<P, F>,
    ) -> bool {
        let Some((peer, within)) = self.next_peer(&mut held) else {
            return false;
        };
        let (load, purpose) = match (&held.errand, scheduler) {
            (Errand::Away(_), _) | (_, None) => (Load::default(), Purpose::Away(ticket)),
            (_, Some(scheduler)) => (self.load(scheduler), Purpose::Held(ticket)),
        };
        if let Errand::Spill { release, .. } = held.errand {
            self.releases.insert((release, ticket));
        }
        let offer = Offer::new(&held.name, held.request, held.need, within);
        (held.tries, held.within) = (held.tries + 1, within);
        held.asked.push(peer.clone());
        self.held.insert(ticket, held);
        self.send(peer, load, vec![offer], purpose);
        true
    }

    fn next_peer(&mut self, held: &mut Held<P, F>) -> Option<(P, Nanos)> {
        let (among, worst) = match &held.errand {
            _ if held.tries == MOST_TRIES || self.now - held.since > LONGEST_ERRAND => return None,
            Errand::Spill { .. } if held.tries == CHOICES => return None,
            Errand::Spill { allowance, .. } => {
                return self.pick(held.need.key, *allowance, Fault::None);
            }
            Errand::Leave => (self.peers.all.clone(), Fault::Slow),
            // The call fails if none takes it, so even one that has failed is worth a try.
            Errand::Away(servers) => (servers.clone(), Fault::Failed),
        };
        let is_new = |_: &Self, peer: &P| !held.asked.contains(peer);
        if held.tries < CHOICES
            && among.len() > 1
            && let Some(peer) = self.pick_any(&among, Fault::None, is_new)
        {
            return Some((peer, SHORT_WAIT));
        }
        if let Some((_, peer)) = held.fallback.take() {
            // Should it refuse too, the others that it was preferred to may be asked again.
            held.asked.clear();
            return Some((peer, Nanos::MAX));
        }
        Some((self.pick_any(&among, worst, is_new)?, Nanos::MAX))
    }

    fn unhold(&mut self, ticket: Ticket) -> Option<Held<P, F>> {
        let held = self.held.remove(&ticket)?;
        if let Errand::Spill { release, .. } = held.errand {
            self.releases.remove(&(release, ticket));
        }
        Some(held)
    }
}

impl<P, F: Clone> Held<P, F> {
    fn new(since: Nanos, name: &F, request: Request, need: Need, errand: Errand<P>) -> Self {
        Self {
            name: name.clone(),
            request,
            need,
            errand,
            since,
            tries: 0,
            within: 0,
            asked: Vec::new(),
            fallback: None,
        }
    }
}
