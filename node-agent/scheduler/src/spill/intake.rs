//! Answers peers' offers, and asks for more when the node runs dry.

use std::time::Duration;

use super::exchanges::Purpose;
use super::message::transfer_time;
use super::peers::Fault;
use super::{Answer, Load, MOST_OFFERS, Message, Mode, Offer, Spill, push_within};
use crate::forecast::{Forecast, Need};
use crate::{MILLISECOND, Nanos, RevisionId, SECOND, Scheduler, nanos};

/// A call that has not come by then has probably started where it was.
const BOOKED_FOR: Nanos = 100 * MILLISECOND;
/// Beyond these the oldest is dropped, which bounds what an answer costs.
const MOST_BOOKINGS: usize = 256;
const MOST_ASKERS: usize = 4;
/// A peer that still has calls to give asks again well within this.
const ASKERS_KEPT: Nanos = 3 * SECOND;
/// The time that one asker has to fill the room, before the next hears of it.
const INVITATION_GAP: Nanos = 5 * MILLISECOND;
const MOST_MISSES: usize = 32;
const MISSES_KEPT: Nanos = 10 * SECOND;

/// Room for a call that is on its way from a peer.
#[derive(Debug)]
pub(super) struct Booking {
    function: RevisionId,
    need: Need,
    until: Nanos,
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// `from` is the sender, if it can be reached. `resolve` finds the functions served here.
    pub fn handle_message(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        from: Option<P>,
        message: &Message<F>,
        resolve: impl Fn(&F) -> Option<RevisionId>,
    ) -> Answer {
        self.advance(now);
        if let Some(peer) = &from {
            self.note_sender(peer, message);
        }
        if self.mode != Mode::Open {
            return Answer::default();
        }
        let mut forecast = self.forecast(scheduler);
        let mut taken = 0;
        for (index, offer) in message.offers.iter().take(MOST_OFFERS).enumerate() {
            let Some(function) = resolve(&offer.function) else {
                continue;
            };
            let (time, start) = (nanos(offer.time), nanos(offer.start));
            let Some(need) = scheduler.need_by_hearsay(function, &offer.request, time, start)
            else {
                continue;
            };
            let wait = scheduler.wait_of_new(&forecast, function, need, &offer.request);
            if wait.is_some_and(|wait| offer.allows(wait)) {
                taken |= 1 << index;
                forecast.book(function, need);
                self.book(function, need, offer);
            } else if self.is_dry(scheduler) && message.load.wait(need.key) > Some(need.time / 2) {
                self.note_miss(scheduler, function);
            }
        }
        // A node that is dry already has no news to give later.
        let is_asker = message.load.is_open() && !message.offers.is_empty();
        if let Some(peer) = from.filter(|_| is_asker && !self.is_dry(scheduler)) {
            push_within(&mut self.askers, MOST_ASKERS, (peer, self.now));
        }
        let load = Load(forecast.waits());
        Answer { load, taken }
    }

    /// A call has come from a peer, and the scheduler is about to be told.
    pub fn handle_moved_in(&mut self, function: RevisionId) {
        if let Some(index) = self.bookings.iter().position(|it| it.function == function) {
            self.bookings.remove(index);
        }
    }

    pub(super) fn forecast(&self, scheduler: &mut Scheduler) -> Forecast {
        let mut forecast = scheduler.forecast(self.now);
        for booking in self.bookings.iter().filter(|it| it.until > self.now) {
            forecast.book(booking.function, booking.need);
        }
        forecast
    }

    pub(super) fn load(&self, scheduler: &mut Scheduler) -> Load {
        match self.mode {
            Mode::Open => Load(self.forecast(scheduler).waits()),
            Mode::Closed | Mode::Leaving => Load::default(),
        }
    }

    pub(super) fn expire_bookings(&mut self) {
        while self
            .bookings
            .pop_front_if(|it| it.until <= self.now)
            .is_some()
        {}
    }

    pub(super) fn invite(&mut self, scheduler: &mut Scheduler) {
        if self.next_invitation.is_some_and(|due| due > self.now) {
            return;
        }
        self.next_invitation = None;
        if self.askers.is_empty() || self.mode != Mode::Open {
            return;
        }
        if !self.is_dry(scheduler) {
            // A booking may lapse with no event to show it.
            let first = self
                .bookings
                .front()
                .filter(|_| scheduler.spare_cores() > 0);
            self.next_invitation = first.map(|_| self.now.saturating_add(INVITATION_GAP));
            return;
        }
        while let Some((peer, asked)) = self.askers.pop_back() {
            if self.now - asked < ASKERS_KEPT && self.fault(&peer) < Fault::Failed {
                self.next_invitation = Some(self.now.saturating_add(INVITATION_GAP));
                let load = self.load(scheduler);
                return self.send(peer, load, Vec::new(), Purpose::Invitation);
            }
        }
    }

    fn is_dry(&self, scheduler: &Scheduler) -> bool {
        scheduler.spare_cores() > self.bookings.len()
    }

    fn note_sender(&mut self, peer: &P, message: &Message<F>) {
        self.askers.retain(|(asker, _)| asker != peer);
        // One that takes no calls may be of another pool.
        if !message.load.is_open() || self.peers.all.is_empty() {
            return self.peers.forget(peer);
        }
        if message.offers.is_empty() {
            // What it declined while it was busy says nothing now.
            self.peers.forget(peer);
            self.search_soon();
        }
        self.peers.hear(self.now, peer, &message.load, None);
    }

    /// A call waits for a core elsewhere, and only a sandbox was missing here. No one call gains
    /// from paying for the start, so the node makes it unasked if that happens again.
    fn note_miss(&mut self, scheduler: &mut Scheduler, function: RevisionId) {
        self.misses.retain(|it| self.now - it.1 < MISSES_KEPT);
        match self.misses.iter().position(|it| it.0 == function) {
            Some(index) if self.misses[index].1 < self.now => {
                self.misses.remove(index);
                scheduler.warm_for_peers(function);
            }
            Some(_) => {}
            None => push_within(&mut self.misses, MOST_MISSES, (function, self.now)),
        }
    }

    fn book(&mut self, function: RevisionId, need: Need, offer: &Offer<F>) {
        let length = BOOKED_FOR + transfer_time(&offer.request).min(SECOND);
        let booking = Booking {
            function,
            need,
            until: self.now.saturating_add(length),
        };
        push_within(&mut self.bookings, MOST_BOOKINGS, booking);
    }
}
