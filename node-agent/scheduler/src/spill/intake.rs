//! Answers peers' offers, and invites more when the node has a core to spare.

use super::message::{Answer, Load, MOST_OFFERS, Message, Mode, Offer, transfer_time};
use super::recent::Recent;
use crate::forecast::{Forecast, Need};
use crate::{MILLISECOND, Nanos, RevisionId, SECOND, Scheduler, nanos};

/// A call that has not come by then has probably started where it was.
const BOOKED_FOR: Nanos = 100 * MILLISECOND;
/// Beyond these the oldest is dropped, which bounds what an answer costs.
const MOST_BOOKINGS: usize = 256;
const MOST_SENDERS: usize = 4;
/// A peer that still has calls to give offers them again well within this.
const SENDERS_KEPT: Nanos = 3 * SECOND;
/// The time that one peer has to fill the room, before the next hears of it.
const INVITATION_GAP: Nanos = 5 * MILLISECOND;
const MOST_MISSES: usize = 32;
const MISSES_KEPT: Nanos = 10 * SECOND;

#[derive(Debug)]
pub(super) struct Intake<P> {
    bookings: Recent<Booking, MOST_BOOKINGS>,
    /// The peers that offered calls lately, and when. They are the ones to invite.
    senders: Recent<(P, Nanos), MOST_SENDERS>,
    next_invitation: Option<Nanos>,
    /// The revisions that it declined lately for want of a sandbox, and when.
    misses: Recent<(RevisionId, Nanos), MOST_MISSES>,
}

/// Room for a call that is on its way from a peer.
#[derive(Debug)]
struct Booking {
    revision: RevisionId,
    need: Need,
    until: Nanos,
}

impl<P> Intake<P> {
    pub(super) fn new() -> Self {
        Self {
            bookings: Recent::new(),
            senders: Recent::new(),
            next_invitation: None,
            misses: Recent::new(),
        }
    }

    /// The scheduler's, with the calls that are on their way.
    pub(super) fn forecast(&self, now: Nanos, scheduler: &mut Scheduler) -> Forecast {
        let mut forecast = scheduler.forecast(now);
        for booking in self.bookings.iter().filter(|it| it.until > now) {
            forecast.book(booking.revision, booking.need);
        }
        forecast
    }

    pub(super) fn answer<F: Clone>(
        &mut self,
        now: Nanos,
        scheduler: &mut Scheduler,
        from: Option<P>,
        message: &Message<F>,
        resolve: impl Fn(&F) -> Option<RevisionId>,
    ) -> Answer {
        let mut forecast = self.forecast(now, scheduler);
        let mut taken = 0;
        for (index, offer) in message.offers.iter().take(MOST_OFFERS).enumerate() {
            let Some(revision) = resolve(&offer.function) else {
                continue;
            };
            let (time, start) = (nanos(offer.time), nanos(offer.start));
            let Some(need) = scheduler.predictor().need_with_peer_estimates(
                revision,
                &offer.request,
                time,
                start,
            ) else {
                continue;
            };
            let wait = scheduler
                .predictor()
                .wait_of_new(&forecast, revision, need, &offer.request);
            let waits_there = message.load.wait(need.key) > Some(need.time / 2);
            if wait.is_some_and(|wait| offer.allows(wait)) {
                taken |= 1 << index;
                forecast.book(revision, need);
                self.book(now, revision, need, offer);
            } else if waits_there && self.has_spare_core(scheduler) {
                self.note_miss(now, scheduler, revision);
            }
        }
        // With a core to spare already, the node has nothing to tell the sender later.
        let has_offered = message.load.is_open() && !message.is_invitation();
        if let Some(peer) = from.filter(|_| has_offered && !self.has_spare_core(scheduler)) {
            self.senders.push((peer, now));
        }
        let load = Load::of(&forecast);
        Answer { load, taken }
    }

    pub(super) fn use_booking(&mut self, revision: RevisionId) {
        self.bookings.take(|it| it.revision == revision);
    }

    pub(super) fn expire_bookings(&mut self, now: Nanos) {
        self.bookings.drop_oldest_while(|it| it.until <= now);
    }

    pub(super) fn keep_senders(&mut self, is_kept: impl Fn(&P) -> bool) {
        self.senders.retain(|(peer, _)| is_kept(peer));
    }

    pub(super) fn next_invitation(&self) -> Option<Nanos> {
        self.next_invitation
    }

    /// The peer to tell now that the node has a core to spare.
    pub(super) fn invite(
        &mut self,
        now: Nanos,
        mode: Mode,
        scheduler: &Scheduler,
        is_alive: impl Fn(&P) -> bool,
    ) -> Option<P> {
        self.next_invitation.take_if(|due| *due <= now);
        if self.next_invitation.is_some() || self.senders.is_empty() || mode != Mode::Open {
            return None;
        }
        let next = now.saturating_add(INVITATION_GAP);
        if !self.has_spare_core(scheduler) {
            // A booking may lapse with no event to show it.
            let is_only_booked =
                !self.bookings.is_empty() && scheduler.predictor().spare_cores() > 0;
            self.next_invitation = is_only_booked.then_some(next);
            return None;
        }
        let mut senders = std::iter::from_fn(|| self.senders.pop_newest());
        let (peer, _) = senders.find(|(peer, sent)| now - sent < SENDERS_KEPT && is_alive(peer))?;
        self.next_invitation = Some(next);
        Some(peer)
    }

    fn has_spare_core(&self, scheduler: &Scheduler) -> bool {
        scheduler.predictor().spare_cores() > self.bookings.len()
    }

    /// A call waits for a core elsewhere, and only a sandbox was missing here. No one call gains
    /// from paying for the start, so the node makes it unasked if that happens again.
    fn note_miss(&mut self, now: Nanos, scheduler: &mut Scheduler, revision: RevisionId) {
        self.misses.retain(|it| now - it.1 < MISSES_KEPT);
        if (self.misses.take(|it| it.0 == revision && it.1 < now)).is_some() {
            scheduler.warm_for_peers(revision);
        } else if !self.misses.iter().any(|it| it.0 == revision) {
            self.misses.push((revision, now));
        }
    }

    fn book<F>(&mut self, now: Nanos, revision: RevisionId, need: Need, offer: &Offer<F>) {
        let length = BOOKED_FOR + transfer_time(&offer.request).min(SECOND);
        self.bookings.push(Booking {
            revision,
            need,
            until: now.saturating_add(length),
        });
    }
}
