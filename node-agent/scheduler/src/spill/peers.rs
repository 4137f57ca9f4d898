//! The few peers that a node has heard from lately, and those that it avoids.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::message::{Load, Terms};
use super::recent::Recent;
use crate::forecast::{BANDS, band};
use crate::{MILLISECOND, Nanos, SECOND};

const MOST_KNOWN: usize = 6;
const MOST_AVOIDED: usize = 32;
/// How many peers a draw looks at before it gives up.
const MOST_LOOKS: usize = 64;
/// An older figure says nothing.
const FRESH: Nanos = SECOND;
/// Stands in for a round trip that has not been timed.
const USUAL_TRIP: Nanos = MILLISECOND / 2;
/// A peer that takes longer to answer is slow.
pub(super) const SLOW_ANSWER: Nanos = 50 * MILLISECOND;
/// For how long a slow or failed peer is avoided.
const FIRST_BACK_OFF: Nanos = SECOND / 2;
const LONGEST_BACK_OFF: Nanos = 16 * SECOND;
/// Between two searches for a peer.
pub(super) const SHORTEST_DELAY: Nanos = MILLISECOND;
pub(super) const LONGEST_DELAY: Nanos = SECOND;

#[derive(Debug)]
pub(super) struct Peers<P> {
    all: Arc<[P]>,
    known: Recent<Known<P>, MOST_KNOWN>,
    avoided: Recent<Avoided<P>, MOST_AVOIDED>,
    probes: [ProbeDelay; BANDS],
    random: Xoshiro256PlusPlus,
}

#[derive(Debug)]
struct Known<P> {
    peer: P,
    load: Load,
    heard: Nanos,
    trip: Option<Nanos>,
    /// The bands in which it declined calls despite its figures, as it does if they would be cold.
    declined: u32,
}

#[derive(Debug)]
struct Avoided<P> {
    peer: P,
    health: Health,
    until: Nanos,
    back_off: Nanos,
}

/// For how long no unknown peer is asked about a band. It grows while peers decline.
#[derive(Clone, Copy, Debug, Default)]
struct ProbeDelay {
    until: Nanos,
    length: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Good,
    Slow,
    Failed,
}

impl<P> Known<P> {
    fn has_declined(&self, key: Nanos) -> bool {
        self.declined >> band(key) & 1 == 1
    }
}

impl<P: Clone + Eq> Peers<P> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            all: Arc::new([]),
            known: Recent::new(),
            avoided: Recent::new(),
            probes: Default::default(),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub(super) fn replace(&mut self, all: Arc<[P]>) {
        self.known.retain(|known| all.contains(&known.peer));
        self.all = all;
    }

    pub(super) fn all(&self) -> Arc<[P]> {
        self.all.clone()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn note_load(&mut self, now: Nanos, peer: &P, load: &Load, trip: Option<Nanos>) {
        let old = self.known.take(|it| it.peer == *peer);
        let old = old.filter(|old| now - old.heard < FRESH);
        let known = Known {
            peer: peer.clone(),
            load: load.clone(),
            heard: now,
            trip: trip.or(old.as_ref().and_then(|old| old.trip)),
            declined: old.map_or(0, |old| old.declined),
        };
        self.known.push(known);
    }

    /// If the peer declined a call and its figures do not say why, they are no guide to the like.
    pub(super) fn note_outcome(&mut self, now: Nanos, peer: &P, terms: Terms, is_taken: bool) {
        let key = terms.need.key;
        if let Some(known) = self.known.iter_mut().find(|it| it.peer == *peer) {
            let had_room = (known.load.wait(key)).is_some_and(|wait| wait <= terms.wait.longest());
            known.declined &= !(1 << band(key));
            known.declined |= u32::from(had_room && !is_taken) << band(key);
        }
        let delay = &mut self.probes[band(key)];
        if is_taken {
            return *delay = ProbeDelay::default();
        }
        delay.until = now.saturating_add(delay.length);
        let longer = (delay.length + delay.length / 2).max(terms.need.time / 64);
        delay.length = longer.clamp(SHORTEST_DELAY, LONGEST_DELAY);
    }

    /// From when an unknown peer may be offered a call of the band.
    pub(super) fn next_probe(&self, band: usize) -> Nanos {
        self.probes[band].until
    }

    pub(super) fn reset_probes(&mut self) {
        self.probes = Default::default();
    }

    pub(super) fn forget(&mut self, peer: &P) {
        self.known.retain(|it| it.peer != *peer);
    }

    /// Notes how an exchange went, or a forwarded call.
    pub(super) fn note_health(&mut self, now: Nanos, peer: &P, health: Health) {
        let old = self.avoided.take(|it| it.peer == *peer);
        if health == Health::Good {
            return;
        }
        if health == Health::Failed {
            self.forget(peer);
        }
        let back_off = match old {
            // Exchanges that were under way together fail together.
            Some(old) if now < old.until => old.back_off,
            Some(old) => (2 * old.back_off).min(LONGEST_BACK_OFF),
            None => FIRST_BACK_OFF,
        };
        let entry = Avoided {
            peer: peer.clone(),
            health,
            until: now.saturating_add(back_off),
            back_off,
        };
        self.avoided.push(entry);
    }

    /// What it is avoided for. Once its back-off is over it may have one exchange, and it is
    /// avoided again while that `is_open`.
    pub(super) fn health(&self, now: Nanos, peer: &P, is_open: bool) -> Health {
        let entry = self.avoided.iter().find(|it| it.peer == *peer);
        let avoided = entry.filter(|it| is_open || now < it.until);
        avoided.map_or(Health::Good, |it| it.health)
    }

    /// The time to offer a call, send it and get its reply.
    pub(super) fn move_time(&self, now: Nanos, peer: &P) -> Nanos {
        let trip = self.look_up(now, peer).and_then(|it| it.trip);
        trip.unwrap_or(USUAL_TRIP).saturating_mul(2)
    }

    pub(super) fn is_known(&self, now: Nanos, peer: &P, key: Nanos) -> bool {
        (self.look_up(now, peer)).is_some_and(|it| !it.has_declined(key))
    }

    /// Whether it has lately shown that it takes no such call, however long that may wait.
    pub(super) fn is_unwilling(&self, now: Nanos, peer: &P, key: Nanos) -> bool {
        let known = self.look_up(now, peer);
        known.is_some_and(|it| !it.load.is_open() || it.has_declined(key))
    }

    /// The known peers on which a call may lose no more than `allowance`, each with that loss.
    pub(super) fn promising(
        &self,
        now: Nanos,
        key: Nanos,
        allowance: Nanos,
    ) -> impl Iterator<Item = (Nanos, &P)> {
        let fresh = self.known.iter().filter(move |it| now - it.heard < FRESH);
        let willing = fresh.filter(move |it| !it.has_declined(key));
        willing.filter_map(move |it| {
            let wait = it.load.wait(key)?.saturating_sub(now - it.heard);
            let loss = wait.saturating_add(self.move_time(now, &it.peer));
            (loss <= allowance).then_some((loss, &it.peer))
        })
    }

    /// A few of `among`, from a random one on.
    pub(super) fn draw<'a>(&mut self, among: &'a [P]) -> impl Iterator<Item = &'a P> + use<'a, P> {
        let (before, after) = among.split_at(self.random.random_range(0..among.len().max(1)));
        after.iter().chain(before).take(MOST_LOOKS)
    }

    fn look_up(&self, now: Nanos, peer: &P) -> Option<&Known<P>> {
        let known = self.known.iter().find(|it| it.peer == *peer);
        known.filter(|it| now - it.heard < FRESH)
    }
}
