//! Calls that are offered as they arrive. They are held out of the scheduler for the answer, as
//! `Shared` and `Adaptive` may start a call at once that would finish sooner elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::exchanges::Ticket;
use super::message::{Load, Offer, Terms, Wait};
use super::peers::Health;
use super::selector::Selector;
use crate::forecast::Need;
use crate::{MILLISECOND, Nanos, Request, SECOND};

/// How many peers are asked for a short wait, before a call stays or takes the better of them.
const CHOICES: usize = 2;
/// How many are asked in all for a call that has to go.
const MOST_TRIES: usize = 16;
/// None is asked after this long.
const LONGEST_HOLD: Nanos = 5 * SECOND;
/// What such a call first asks for.
const SHORT_WAIT: Wait = Wait::AtMost(10 * MILLISECOND);

#[derive(Debug)]
pub(super) struct HeldCalls<P, F> {
    calls: BTreeMap<Ticket, Held<P, F>>,
    /// When those that can stay stop waiting for an answer.
    expiries: BTreeSet<(Nanos, Ticket)>,
    last_ticket: u64,
}

#[derive(Debug)]
pub(super) struct Held<P, F> {
    name: F,
    request: Request,
    need: Need,
    goal: Goal<P>,
    since: Nanos,
    tries: usize,
    asked: Vec<P>,
    /// The least loaded of those that declined only because it would have to wait.
    fallback: Option<(Nanos, P)>,
}

/// What a call is held for.
#[derive(Debug)]
pub(super) enum Goal<P> {
    /// A peer where it would lose no more than `allowance`, if one is found by `until`.
    Sooner { allowance: Nanos, until: Nanos },
    /// Its node is leaving.
    AnyPeer,
    /// Only these nodes serve its function.
    OtherPool(Arc<[P]>),
}

impl<P, F: Clone> HeldCalls<P, F> {
    pub(super) fn new() -> Self {
        Self {
            calls: BTreeMap::new(),
            expiries: BTreeSet::new(),
            last_ticket: 0,
        }
    }

    /// The call is held once it has been offered, and inserted.
    pub(super) fn issue(
        &mut self,
        now: Nanos,
        name: &F,
        request: Request,
        need: Need,
        goal: Goal<P>,
    ) -> (Ticket, Held<P, F>) {
        self.last_ticket += 1;
        let held = Held {
            name: name.clone(),
            request,
            need,
            goal,
            since: now,
            tries: 0,
            asked: Vec::new(),
            fallback: None,
        };
        (Ticket(self.last_ticket), held)
    }

    pub(super) fn insert(&mut self, ticket: Ticket, held: Held<P, F>) {
        if let Goal::Sooner { until, .. } = held.goal {
            self.expiries.insert((until, ticket));
        }
        self.calls.insert(ticket, held);
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Held<P, F>> {
        let held = self.calls.remove(&ticket)?;
        if let Goal::Sooner { until, .. } = held.goal {
            self.expiries.remove(&(until, ticket));
        }
        Some(held)
    }

    pub(super) fn next_expiry(&self) -> Option<Nanos> {
        self.expiries.first().map(|&(due, _)| due)
    }

    pub(super) fn pop_expired(&mut self, now: Nanos) -> Option<Ticket> {
        let &(_, ticket) = self.expiries.first().filter(|it| it.0 <= now)?;
        self.remove(ticket).map(|_| ticket)
    }
}

impl<P: Clone + Eq, F: Clone> Held<P, F> {
    pub(super) fn goal(&self) -> &Goal<P> {
        &self.goal
    }

    pub(super) fn next_offer(
        &mut self,
        selector: &mut Selector<P>,
    ) -> Option<(P, Offer<F>, Terms)> {
        let (peer, wait) = self.next_peer(selector)?;
        self.tries += 1;
        self.asked.push(peer.clone());
        let need = self.need;
        let terms = Terms { need, wait };
        Some((peer, Offer::new(&self.name, self.request, terms), terms))
    }

    pub(super) fn note_declined(&mut self, peer: P, terms: Terms, load: &Load) {
        if let (Wait::AtMost(_), Some(wait)) = (terms.wait, load.longest_wait())
            && self.fallback.as_ref().is_none_or(|best| wait < best.0)
        {
            self.fallback = Some((wait, peer));
        }
    }

    fn next_peer(&mut self, selector: &mut Selector<P>) -> Option<(P, Wait)> {
        if self.tries == MOST_TRIES || selector.now() - self.since > LONGEST_HOLD {
            return None;
        }
        let (among, worst) = match &self.goal {
            Goal::Sooner { .. } if self.tries == CHOICES => return None,
            Goal::Sooner { allowance, .. } => {
                return selector.best(self.need.key, *allowance, Health::Good);
            }
            Goal::AnyPeer => (selector.peers().all(), Health::Slow),
            // The call fails if none takes it, so even one that has failed is worth a try.
            Goal::OtherPool(servers) => (servers.clone(), Health::Failed),
        };
        if self.tries < CHOICES
            && among.len() > 1
            && let Some(peer) = selector.any_but(&self.asked, &among, Health::Good)
        {
            return Some((peer, SHORT_WAIT));
        }
        if let Some((_, peer)) = self.fallback.take() {
            // Should it refuse too, the others that it was preferred to may be asked again.
            self.asked.clear();
            return Some((peer, Wait::Any));
        }
        Some((selector.any_but(&self.asked, &among, worst)?, Wait::Any))
    }
}
