//! Whom to ask, and what follows from the answer.

use std::time::Duration;

use super::peers::{Fault, PROMPT};
use super::{Answer, EXCHANGE_TIMEOUT, ExchangeId, Load, Message, Offer, Spill, Step, Ticket};
use crate::forecast::band;
use crate::{CallId, Nanos, Scheduler, nanos};

/// With this many unanswered, only calls that have to go are offered.
const MOST_OPEN: usize = 64;

#[derive(Debug)]
pub(super) struct Exchange<P> {
    peer: P,
    sent: Nanos,
    purpose: Purpose,
}

#[derive(Debug)]
pub(super) enum Purpose {
    Held(Ticket),
    Queued(Vec<Offered>),
    Invitation,
    /// For a held call that only another pool serves, so the peer is not one to spill to.
    Away(Ticket),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Offered {
    pub(super) call: CallId,
    pub(super) key: Nanos,
    pub(super) time: Nanos,
    pub(super) within: Nanos,
}

impl<P> Exchange<P> {
    pub(super) fn expiry(&self) -> Nanos {
        self.sent.saturating_add(nanos(EXCHANGE_TIMEOUT))
    }
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// `None` says that the exchange failed. One that has timed out already is ignored.
    pub fn handle_answer(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        exchange: ExchangeId,
        answer: Option<Answer>,
    ) {
        self.advance(now);
        if let Some(exchange) = self.exchanges.remove(&exchange) {
            self.conclude(scheduler, exchange, answer);
        }
    }

    /// A hand-over to the peer broke, or was refused.
    pub fn handle_failure(&mut self, now: Duration, peer: &P) {
        self.advance(now);
        self.peers.judge(self.now, peer, Fault::Failed);
    }

    pub(super) fn send(&mut self, peer: P, load: Load, offers: Vec<Offer<F>>, purpose: Purpose) {
        let exchange = ExchangeId(self.next_serial());
        let record = Exchange {
            peer: peer.clone(),
            sent: self.now,
            purpose,
        };
        self.exchanges.insert(exchange, record);
        self.steps.push_back(Step::Send {
            peer,
            exchange,
            message: Message { load, offers },
        });
    }

    pub(super) fn expire_exchanges(&mut self, scheduler: &mut Scheduler) {
        while let Some(oldest) = self.exchanges.first_entry()
            && oldest.get().expiry() <= self.now
        {
            let exchange = oldest.remove();
            self.conclude(scheduler, exchange, None);
        }
    }

    /// The known peer that looks best for a call, or else a stranger, unless strangers have lately
    /// had no room for the like. It comes with what the call may lose there.
    pub(super) fn pick(
        &mut self,
        key: Nanos,
        allowance: Nanos,
        worst: Fault,
    ) -> Option<(P, Nanos)> {
        if self.exchanges.len() >= MOST_OPEN {
            return None;
        }
        let promising = self.peers.promising(self.now, key, allowance);
        let usable =
            promising.filter(|(_, peer)| self.fault(peer) <= worst && !self.is_pondering(peer));
        let best = usable.min_by_key(|&(loss, peer)| (self.open_with(peer).count(), loss));
        let known = best.map(|(_, peer)| peer.clone());
        let peer = known.or_else(|| self.stranger(key, worst))?;
        let within = allowance.checked_sub(self.peers.hop(self.now, &peer))?;
        Some((peer, within))
    }

    /// For a call that has to go: any of `among` that `suits`, and a sound one if possible.
    pub(super) fn pick_any(
        &mut self,
        among: &[P],
        worst: Fault,
        suits: impl Fn(&Self, &P) -> bool,
    ) -> Option<P> {
        let mut best = None;
        for peer in self.peers.draw(among).filter(|it| suits(self, it)) {
            match self.fault(peer) {
                Fault::None => return Some(peer.clone()),
                fault if fault <= worst && best.is_none_or(|(least, _)| fault < least) => {
                    best = Some((fault, peer));
                }
                _ => {}
            }
        }
        best.map(|(_, peer)| peer.clone())
    }

    pub(super) fn fault(&self, peer: &P) -> Fault {
        let oldest = self.open_with(peer).next();
        let fault = self.peers.fault(self.now, peer, oldest.is_some());
        match oldest {
            Some(exchange) if self.now - exchange.sent > PROMPT => fault.max(Fault::Slow),
            _ => fault,
        }
    }

    /// Whether it has yet to answer about queued calls, which must not be booked twice.
    pub(super) fn is_pondering(&self, peer: &P) -> bool {
        (self.open_with(peer)).any(|it| matches!(it.purpose, Purpose::Queued(_)))
    }

    fn stranger(&mut self, key: Nanos, worst: Fault) -> Option<P> {
        if self.now < self.pauses[band(key)].until {
            return None;
        }
        let all = self.peers.all.clone();
        let mut drawn = self.peers.draw(&all);
        let is_stranger = |peer: &&P| {
            !self.peers.is_known(self.now, peer, key) && self.open_with(peer).next().is_none()
        };
        let found = drawn.find(|peer| is_stranger(peer) && self.fault(peer) <= worst);
        found.cloned()
    }

    fn open_with(&self, peer: &P) -> impl Iterator<Item = &Exchange<P>> {
        let oldest = self.exchanges.values().take(MOST_OPEN);
        oldest.filter(move |exchange| exchange.peer == *peer)
    }

    fn conclude(
        &mut self,
        scheduler: &mut Scheduler,
        exchange: Exchange<P>,
        answer: Option<Answer>,
    ) {
        let (peer, trip) = (exchange.peer, self.now - exchange.sent);
        let fault = match answer {
            None => Fault::Failed,
            Some(_) if trip > PROMPT => Fault::Slow,
            Some(_) => Fault::None,
        };
        self.peers.judge(self.now, &peer, fault);
        if let Some(answer) = &answer
            && !matches!(exchange.purpose, Purpose::Away(_))
        {
            self.peers.hear(self.now, &peer, &answer.load, Some(trip));
        }
        let answer = answer.unwrap_or_default();
        match exchange.purpose {
            Purpose::Held(ticket) | Purpose::Away(ticket) => {
                self.conclude_held(scheduler, ticket, peer, &answer);
            }
            Purpose::Queued(calls) => self.conclude_search(scheduler, &calls, &peer, answer.taken),
            Purpose::Invitation => {}
        }
    }
}
