//! The few peers that a node has heard from lately, and those that it avoids.

use std::collections::VecDeque;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Load, push_within};
use crate::forecast::band;
use crate::{MILLISECOND, Nanos, SECOND};

const MOST_KNOWN: usize = 6;
const MOST_SUSPECTS: usize = 32;
/// How many peers a draw looks at before it gives up.
const MOST_LOOKS: usize = 64;
/// An older figure says nothing.
const FRESH: Nanos = SECOND;
/// Stands in for a round trip that has not been timed.
const USUAL_TRIP: Nanos = MILLISECOND / 2;
/// A peer that takes longer to answer is slow.
pub(super) const PROMPT: Nanos = 50 * MILLISECOND;
const FIRST_BACK_OFF: Nanos = SECOND / 2;
const LONGEST_BACK_OFF: Nanos = 16 * SECOND;

#[derive(Debug)]
pub(super) struct Peers<P> {
    pub(super) all: Arc<[P]>,
    /// The last to be heard from is at the back.
    known: VecDeque<Known<P>>,
    suspects: VecDeque<Suspect<P>>,
    random: Xoshiro256PlusPlus,
}

#[derive(Debug)]
struct Known<P> {
    peer: P,
    load: Load,
    heard: Nanos,
    trip: Option<Nanos>,
    /// The bands in which it declined calls despite its figures, as it does if they would be cold.
    spurned: u32,
}

#[derive(Debug)]
struct Suspect<P> {
    peer: P,
    fault: Fault,
    until: Nanos,
    back_off: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    None,
    Slow,
    Failed,
}

impl<P> Known<P> {
    fn spurns(&self, key: Nanos) -> bool {
        self.spurned >> band(key) & 1 == 1
    }
}

impl<P: Clone + Eq> Peers<P> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            all: Arc::new([]),
            known: VecDeque::new(),
            suspects: VecDeque::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub(super) fn replace(&mut self, all: Arc<[P]>) {
        self.known.retain(|known| all.contains(&known.peer));
        self.all = all;
    }

    pub(super) fn hear(&mut self, now: Nanos, peer: &P, load: &Load, trip: Option<Nanos>) {
        let index = self.known.iter().position(|it| it.peer == *peer);
        let old = index.and_then(|index| self.known.remove(index));
        let old = old.filter(|old| now - old.heard < FRESH);
        let known = Known {
            peer: peer.clone(),
            load: load.clone(),
            heard: now,
            trip: trip.or(old.as_ref().and_then(|old| old.trip)),
            spurned: old.map_or(0, |old| old.spurned),
        };
        push_within(&mut self.known, MOST_KNOWN, known);
    }

    /// If the peer declined a call and its figures do not say why, it is a stranger to the like.
    pub(super) fn note_outcome(&mut self, peer: &P, key: Nanos, within: Nanos, is_taken: bool) {
        let Some(known) = self.known.iter_mut().find(|it| it.peer == *peer) else {
            return;
        };
        let is_odd = !is_taken && known.load.wait(key).is_some_and(|wait| wait <= within);
        known.spurned &= !(1 << band(key));
        known.spurned |= u32::from(is_odd) << band(key);
    }

    pub(super) fn forget(&mut self, peer: &P) {
        self.known.retain(|it| it.peer != *peer);
    }

    /// Notes how an exchange or a hand-over went.
    pub(super) fn judge(&mut self, now: Nanos, peer: &P, fault: Fault) {
        let index = self.suspects.iter().position(|it| it.peer == *peer);
        let old = index.and_then(|index| self.suspects.remove(index));
        if fault == Fault::None {
            return;
        }
        if fault == Fault::Failed {
            self.forget(peer);
        }
        let back_off = match old {
            // Exchanges that were under way together fail together.
            Some(old) if now < old.until => old.back_off,
            Some(old) => (2 * old.back_off).min(LONGEST_BACK_OFF),
            None => FIRST_BACK_OFF,
        };
        let suspect = Suspect {
            peer: peer.clone(),
            fault,
            until: now.saturating_add(back_off),
            back_off,
        };
        push_within(&mut self.suspects, MOST_SUSPECTS, suspect);
    }

    /// What it is avoided for. Once its back-off is over it may have one exchange, and it is
    /// avoided again while that `is_open`.
    pub(super) fn fault(&self, now: Nanos, peer: &P, is_open: bool) -> Fault {
        let suspect = self.suspects.iter().find(|it| it.peer == *peer);
        let avoided = suspect.filter(|it| is_open || now < it.until);
        avoided.map_or(Fault::None, |it| it.fault)
    }

    /// The time to offer a call, send it and get its reply.
    pub(super) fn hop(&self, now: Nanos, peer: &P) -> Nanos {
        let trip = self.look_up(now, peer).and_then(|it| it.trip);
        trip.unwrap_or(USUAL_TRIP).saturating_mul(2)
    }

    pub(super) fn is_known(&self, now: Nanos, peer: &P, key: Nanos) -> bool {
        (self.look_up(now, peer)).is_some_and(|it| !it.spurns(key))
    }

    /// Whether it has lately shown that it takes no such call, however long that may wait.
    pub(super) fn is_unwilling(&self, now: Nanos, peer: &P, key: Nanos) -> bool {
        let known = self.look_up(now, peer);
        known.is_some_and(|it| !it.load.is_open() || it.spurns(key))
    }

    /// The known peers on which a call may lose no more than `allowance`, each with that loss.
    pub(super) fn promising(
        &self,
        now: Nanos,
        key: Nanos,
        allowance: Nanos,
    ) -> impl Iterator<Item = (Nanos, &P)> {
        let fresh = self.known.iter().filter(move |it| now - it.heard < FRESH);
        let willing = fresh.filter(move |it| !it.spurns(key));
        willing.filter_map(move |it| {
            let wait = it.load.wait(key)?.saturating_sub(now - it.heard);
            let loss = wait.saturating_add(self.hop(now, &it.peer));
            (loss <= allowance).then_some((loss, &it.peer))
        })
    }

    /// A few of `among`, from a random place on.
    pub(super) fn draw<'a>(&mut self, among: &'a [P]) -> impl Iterator<Item = &'a P> + use<'a, P> {
        let (before, after) = among.split_at(self.random.random_range(0..among.len().max(1)));
        after.iter().chain(before).take(MOST_LOOKS)
    }

    fn look_up(&self, now: Nanos, peer: &P) -> Option<&Known<P>> {
        let known = self.known.iter().find(|it| it.peer == *peer);
        known.filter(|it| now - it.heard < FRESH)
    }
}
