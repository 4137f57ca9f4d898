//! What nodes tell each other.

use std::time::Duration;

use crate::forecast::{BANDS, Forecast, Need, band};
use crate::{MILLISECOND, Nanos, Request, nanos};

/// Further offers in a message are ignored.
pub const MOST_OFFERS: usize = u32::BITS as usize;

/// A payload is taken to travel at a gigabit a second.
const BYTE_TIME: Nanos = 8;
/// No smaller gain is worth the work of a move.
const LEAST_GAIN: Nanos = 2 * MILLISECOND;

/// How a node stands to its peers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Open,
    /// It takes no calls from peers.
    Closed,
    /// It takes none, and gives away all that it can.
    Leaving,
}

/// One with no offers is an invitation: its sender has a core to spare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<F> {
    pub load: Load,
    pub offers: Vec<Offer<F>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer<F> {
    pub function: F,
    pub request: Request,
    /// How long the sender expects the call to run, or zero if it cannot say.
    pub time: Duration,
    /// How long the sender expects a sandbox of the function to take to start.
    pub start: Duration,
    /// The peer takes the call if it would lose no more time than this there.
    pub within: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// It counts the calls just taken.
    pub load: Load,
    /// One bit for each offer, the first lowest.
    pub taken: u32,
}

/// How long a warm call would wait on a node, for each band of priorities. It is empty if the
/// node takes no calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load(Vec<Nanos>);

/// What the sender remembers of an offer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub(super) need: Need,
    pub(super) wait: Wait,
}

/// How much time a call may lose at a peer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    AtMost(Nanos),
    Any,
}

impl Wait {
    pub(super) fn longest(self) -> Nanos {
        match self {
            Self::AtMost(wait) => wait,
            Self::Any => Nanos::MAX,
        }
    }
}

impl<F> Message<F> {
    pub(super) fn is_invitation(&self) -> bool {
        self.offers.is_empty()
    }
}

impl Answer {
    pub(super) fn takes(&self, offer: usize) -> bool {
        self.taken >> offer & 1 == 1
    }
}

impl Load {
    pub(super) const CLOSED: Self = Self(Vec::new());

    pub(super) fn of(forecast: &Forecast) -> Self {
        Self(forecast.waits())
    }

    pub fn to_micros(&self) -> Vec<u64> {
        self.0.iter().map(|wait| wait / 1000).collect()
    }

    pub fn from_micros(waits: &[u64]) -> Self {
        let waits = waits.iter().take(BANDS);
        Self(waits.map(|wait| wait.saturating_mul(1000)).collect())
    }

    pub(super) fn is_open(&self) -> bool {
        !self.0.is_empty()
    }

    /// The last figure stands for all later bands.
    pub(super) fn wait(&self, key: Nanos) -> Option<Nanos> {
        self.0.get(band(key)).copied().or(self.longest_wait())
    }

    pub(super) fn longest_wait(&self) -> Option<Nanos> {
        self.0.last().copied()
    }
}

impl<F: Clone> Offer<F> {
    pub(super) fn new(function: &F, request: Request, Terms { need, wait }: Terms) -> Self {
        Self {
            function: function.clone(),
            request,
            time: Duration::from_nanos(need.time),
            start: Duration::from_nanos(need.start),
            within: Duration::from_nanos(wait.longest()),
        }
    }

    pub(super) fn allows(&self, wait: Nanos) -> bool {
        wait <= nanos(self.within)
    }
}

pub(super) fn transfer_time(request: &Request) -> Nanos {
    request.queued_bytes.saturating_mul(BYTE_TIME)
}

/// The most that the way to a peer and the wait there may add up to, for a call that would `wait`
/// here to finish clearly sooner. A call has one move, which is not spent on a near tie.
pub(super) fn allowance(wait: Nanos, need: Need, request: &Request) -> Option<Nanos> {
    let margin = (need.time / 16 + LEAST_GAIN).saturating_add(transfer_time(request));
    (wait / 2).checked_sub(margin / 2)
}
