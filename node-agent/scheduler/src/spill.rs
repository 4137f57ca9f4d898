//! Moves a call that has not started to a peer that would finish it clearly sooner.
//!
//! A node first offers the call in a small [`Message`]. The peer judges it by its own state and
//! books the room, and only then does the call move. So stale figures cost a message and cannot
//! herd calls, and a dead peer is given none. A node on which no call waits sends nothing.
//!
//! The driver carries messages and calls. It drains [`Spill::poll`] after each event, its
//! scheduler's included, and again when [`Spill::poll_timeout`] says.

mod exchanges;
mod held;
mod intake;
mod line;
mod message;
mod peers;
mod queued;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::exchanges::Exchange;
use self::held::Held;
use self::intake::Booking;
use self::line::Line;
pub use self::message::{Answer, Load, MOST_OFFERS, Message, Offer};
use self::peers::Peers;
use self::queued::Pause;
use crate::forecast::BANDS;
use crate::{CallId, Nanos, RevisionId, Scheduler, nanos};

/// An exchange that is not answered by then has failed.
pub const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(2);

/// One node's dealings with its peers. `P` names a peer, and `F` a function.
#[derive(Debug)]
pub struct Spill<P, F> {
    now: Nanos,
    mode: Mode,
    peers: Peers<P>,
    /// The last ticket or exchange that was given out.
    serial: u64,
    steps: VecDeque<Step<P, F>>,
    exchanges: BTreeMap<ExchangeId, Exchange<P>>,

    held: BTreeMap<Ticket, Held<P, F>>,
    /// When held calls stop waiting for an answer.
    releases: BTreeSet<(Nanos, Ticket)>,
    lines: [Line<F>; BANDS],
    pauses: [Pause; BANDS],
    /// When next to look for a peer for the calls in line.
    next_search: Nanos,

    bookings: VecDeque<Booking>,
    /// The peers that offered calls lately, and when. They hear of it when this node runs dry.
    askers: VecDeque<(P, Nanos)>,
    next_invitation: Option<Nanos>,
    /// The functions that it declined lately for want of a sandbox, and when.
    misses: VecDeque<(RevisionId, Nanos)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Open,
    /// It takes no calls from peers.
    Closed,
    /// It takes none, and gives away all that it can.
    Leaving,
}

/// Stands for a call that the scheduler has not been told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Give it to the scheduler, and then to [`Spill::track`].
    Here,
    /// It gets one `Keep` or one `Move`, unless it is cancelled first.
    Held(Ticket),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaver {
    Held(Ticket),
    /// It has left the scheduler, and gets no `Run` or `Refuse`.
    Queued(CallId),
}

/// What the driver must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<P, F> {
    /// Take it to the peer's `handle_message`, and the answer to `handle_answer`.
    Send {
        peer: P,
        exchange: ExchangeId,
        message: Message<F>,
    },
    /// No peer took the call. Go on as for [`Route::Here`], or refuse it if it is not served here.
    Keep(Ticket),
    /// Take the call to the peer's `handle_moved_in`, and then straight to its scheduler.
    Move { call: Leaver, peer: P },
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// Nodes with the same seed would sample the same peers.
    pub fn new(seed: u64) -> Self {
        Self {
            now: 0,
            mode: Mode::default(),
            peers: Peers::new(seed),
            serial: 0,
            steps: VecDeque::new(),
            exchanges: BTreeMap::new(),
            held: BTreeMap::new(),
            releases: BTreeSet::new(),
            lines: std::array::from_fn(|_| Line::new()),
            pauses: Default::default(),
            next_search: Nanos::MAX,
            bookings: VecDeque::new(),
            askers: VecDeque::new(),
            next_invitation: None,
            misses: VecDeque::new(),
        }
    }

    /// The other nodes that serve this one's functions. With none, no call spills.
    pub fn set_peers(&mut self, peers: Arc<[P]>) {
        self.askers.retain(|(peer, _)| peers.contains(peer));
        self.peers.replace(peers);
        self.search_afresh();
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.search_afresh();
        }
    }

    /// This, `handle_message` and `handle_answer` may leave the scheduler with actions to carry out.
    pub fn poll(&mut self, now: Duration, scheduler: &mut Scheduler) -> Option<Step<P, F>> {
        if self.steps.is_empty() {
            self.advance(now);
            self.expire_exchanges(scheduler);
            self.release_held();
            if self.next_search <= self.now {
                self.search(scheduler);
            }
            self.invite(scheduler);
        }
        self.steps.pop_front()
    }

    /// When to poll again. Any event may change it, and an early call does no harm.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let release = self.releases.first().map(|&(due, _)| due);
        let expiry = self.exchanges.values().next().map(Exchange::expiry);
        let dues = [release, expiry, self.next_invitation].into_iter();
        let due = dues.flatten().fold(self.next_search, Nanos::min);
        (due < Nanos::MAX).then(|| Duration::from_nanos(due))
    }

    fn advance(&mut self, now: Duration) {
        self.now = self.now.max(nanos(now));
        self.expire_bookings();
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// The oldest makes way.
fn push_within<T>(list: &mut VecDeque<T>, most: usize, item: T) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}
