//! Which peer to offer a call to.

use super::exchanges::Exchanges;
use super::message::Wait;
use super::peers::{Health, Peers, SLOW_ANSWER};
use crate::Nanos;
use crate::forecast::band;

/// The peers at one instant, with the answers that they still owe.
pub(super) struct Selector<'a, P> {
    now: Nanos,
    peers: &'a mut Peers<P>,
    exchanges: &'a Exchanges<P>,
}

impl<'a, P: Clone + Eq> Selector<'a, P> {
    pub(super) fn new(now: Nanos, peers: &'a mut Peers<P>, exchanges: &'a Exchanges<P>) -> Self {
        Self {
            now,
            peers,
            exchanges,
        }
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    pub(super) fn peers(&self) -> &Peers<P> {
        self.peers
    }

    pub(super) fn health(&self, peer: &P) -> Health {
        let oldest = self.exchanges.with(peer).next();
        let health = self.peers.health(self.now, peer, oldest.is_some());
        match oldest {
            Some(exchange) if self.now - exchange.sent > SLOW_ANSWER => health.max(Health::Slow),
            _ => health,
        }
    }

    /// The known peer that looks best for a call, or else an unknown one, unless those have lately
    /// had no room for the like. It comes with what the call may lose there.
    pub(super) fn best(
        &mut self,
        key: Nanos,
        allowance: Nanos,
        worst: Health,
    ) -> Option<(P, Wait)> {
        if self.exchanges.is_full() {
            return None;
        }
        let is_usable = |peer| self.health(peer) <= worst && !self.exchanges.has_queued_calls(peer);
        let promising = self.peers.promising(self.now, key, allowance);
        let usable = promising.filter(|&(_, peer)| is_usable(peer));
        let best = usable.min_by_key(|&(loss, peer)| (self.exchanges.with(peer).count(), loss));
        let known = best.map(|(_, peer)| peer.clone());
        let peer = known.or_else(|| self.unknown(key, worst))?;
        let wait = self.wait_at(&peer, allowance)?;
        Some((peer, wait))
    }

    /// What is left of an allowance after the way to the peer.
    pub(super) fn wait_at(&self, peer: &P, allowance: Nanos) -> Option<Wait> {
        let left = allowance.checked_sub(self.peers.move_time(self.now, peer));
        left.map(Wait::AtMost)
    }

    /// For a held call that has to go.
    pub(super) fn any_but(&mut self, asked: &[P], among: &[P], worst: Health) -> Option<P> {
        self.any(among, worst, |_, peer| !asked.contains(peer))
    }

    /// For the queued calls of a node that is leaving.
    pub(super) fn any_willing(&mut self, key: Nanos) -> Option<P> {
        if !self.may_probe(key) {
            return None;
        }
        self.any(&self.peers.all(), Health::Slow, |it, peer| {
            !it.exchanges.has_queued_calls(peer) && !it.peers.is_unwilling(it.now, peer, key)
        })
    }

    /// Any of `among` that `suits`, and as healthy a one as there is.
    fn any(&mut self, among: &[P], worst: Health, suits: impl Fn(&Self, &P) -> bool) -> Option<P> {
        let mut best = None;
        for peer in self.peers.draw(among).filter(|it| suits(self, it)) {
            match self.health(peer) {
                Health::Good => return Some(peer.clone()),
                health if health <= worst && best.is_none_or(|(least, _)| health < least) => {
                    best = Some((health, peer));
                }
                _ => {}
            }
        }
        best.map(|(_, peer)| peer.clone())
    }

    fn unknown(&mut self, key: Nanos, worst: Health) -> Option<P> {
        if !self.may_probe(key) {
            return None;
        }
        let all = self.peers.all();
        let mut drawn = self.peers.draw(&all);
        let is_unknown = |peer: &P| {
            !self.peers.is_known(self.now, peer, key) && self.exchanges.with(peer).next().is_none()
        };
        let found = drawn.find(|peer| is_unknown(peer) && self.health(peer) <= worst);
        found.cloned()
    }

    fn may_probe(&self, key: Nanos) -> bool {
        self.peers.next_probe(band(key)) <= self.now
    }
}
