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
mod recent;
mod selector;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use self::exchanges::{EXCHANGE_TIMEOUT, ExchangeId, Ticket};
use self::exchanges::{Exchange, Exchanges, Purpose};
use self::held::{Goal, Held, HeldCalls};
use self::intake::Intake;
pub use self::message::{Answer, Load, MOST_OFFERS, Message, Mode, Offer};
use self::message::{Terms, allowance};
use self::peers::{Health, Peers, SLOW_ANSWER};
use self::queued::QueuedCalls;
use self::selector::Selector;
use crate::forecast::{Need, band};
use crate::{CallKey, Nanos, Request, RevisionId, Scheduler, nanos};

/// One node's dealings with its peers. `P` names a peer, and `F` a function.
#[derive(Debug)]
pub struct Spill<P, F> {
    now: Nanos,
    mode: Mode,
    peers: Peers<P>,
    exchanges: Exchanges<P>,
    held: HeldCalls<P, F>,
    queued: QueuedCalls<F>,
    intake: Intake<P>,
    steps: VecDeque<Step<P, F>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Give it to the scheduler, and then to [`Spill::track`].
    Here,
    /// It gets one `Keep` or one `Forward`, unless it is cancelled first.
    Held(Ticket),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForwardedCall {
    Held(Ticket),
    /// It has left the scheduler, and gets no `Run` or `Refuse`.
    Queued(CallKey),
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
    Forward { call: ForwardedCall, peer: P },
}

impl<P: Clone + Eq, F: Clone> Spill<P, F> {
    /// Nodes with the same seed would sample the same peers.
    pub fn new(seed: u64) -> Self {
        Self {
            now: 0,
            mode: Mode::default(),
            peers: Peers::new(seed),
            exchanges: Exchanges::new(),
            held: HeldCalls::new(),
            queued: QueuedCalls::new(),
            intake: Intake::new(),
            steps: VecDeque::new(),
        }
    }

    /// The other nodes that serve this one's functions. With none, no call spills.
    pub fn set_peers(&mut self, peers: Arc<[P]>) {
        self.intake.keep_senders(|peer| peers.contains(peer));
        self.peers.replace(peers);
        self.search_afresh();
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.search_afresh();
        }
    }

    /// For a call from a client, and not from a peer.
    pub fn route(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        revision: RevisionId,
        name: &F,
        request: Request,
    ) -> Route {
        let is_leaving = self.mode == Mode::Leaving;
        if self.peers.is_empty() || (!is_leaving && scheduler.predictor().has_core_for(revision)) {
            return Route::Here;
        }
        self.advance(now);
        let Some(need) = scheduler.predictor().need(revision, &request) else {
            return Route::Here;
        };
        let goal = match is_leaving {
            true => Some(Goal::AnyPeer),
            false => self.sooner_finish(scheduler, revision, need, &request),
        };
        let Some(goal) = goal else {
            return Route::Here;
        };
        let (ticket, held) = self.held.issue(self.now, name, request, need, goal);
        match self.offer_held(ticket, held, |it| it.load(scheduler)) {
            true => Route::Held(ticket),
            false => Route::Here,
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
        let (need, goal) = (Need::default(), Goal::OtherPool(servers));
        let (ticket, held) = self.held.issue(self.now, name, request, need, goal);
        if !self.offer_held(ticket, held, |_| Load::CLOSED) {
            self.steps.push_back(Step::Keep(ticket));
        }
        ticket
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.held.remove(ticket);
    }

    /// Lets a call that the scheduler has just been given move later, unless it runs already.
    pub fn track(&mut self, scheduler: &Scheduler, call: CallKey, name: &F, request: Request) {
        (self.queued).track(scheduler, &self.peers, call, name, request);
    }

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
        match self.mode {
            Mode::Open => (self.intake).answer(self.now, scheduler, from, message, resolve),
            Mode::Closed | Mode::Leaving => Answer::default(),
        }
    }

    /// `None` says that the exchange failed. One that has timed out already is ignored.
    pub fn handle_answer(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        exchange: ExchangeId,
        answer: Option<Answer>,
    ) {
        self.advance(now);
        if let Some(exchange) = self.exchanges.close(exchange) {
            self.conclude(scheduler, exchange, answer);
        }
    }

    /// A call has come from a peer, and the scheduler is about to be told.
    pub fn handle_moved_in(&mut self, revision: RevisionId) {
        self.intake.use_booking(revision);
    }

    /// Forwarding a call to the peer broke, or was refused.
    pub fn handle_failure(&mut self, now: Duration, peer: &P) {
        self.advance(now);
        self.peers.note_health(self.now, peer, Health::Failed);
    }

    /// This, `handle_message` and `handle_answer` may leave the scheduler with actions to carry out.
    pub fn poll(&mut self, now: Duration, scheduler: &mut Scheduler) -> Option<Step<P, F>> {
        if self.steps.is_empty() {
            self.advance(now);
            while let Some(exchange) = self.exchanges.pop_expired(self.now) {
                self.conclude(scheduler, exchange, None);
            }
            while let Some(ticket) = self.held.pop_expired(self.now) {
                self.steps.push_back(Step::Keep(ticket));
            }
            self.search(scheduler);
            self.invite(scheduler);
        }
        self.steps.pop_front()
    }

    /// When to poll again. Any event may change it, and an early call does no harm.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let dues = [
            self.exchanges.next_expiry(),
            self.held.next_expiry(),
            self.queued.next_search(),
            self.intake.next_invitation(),
        ];
        let due = dues.into_iter().flatten().min()?;
        (due < Nanos::MAX).then(|| Duration::from_nanos(due))
    }

    fn advance(&mut self, now: Duration) {
        self.now = self.now.max(nanos(now));
        self.intake.expire_bookings(self.now);
    }

    fn load(&self, scheduler: &mut Scheduler) -> Load {
        match self.mode {
            Mode::Open => Load::of(&self.intake.forecast(self.now, scheduler)),
            Mode::Closed | Mode::Leaving => Load::CLOSED,
        }
    }

    /// What a peer must promise a new call, if any could make a move worth while.
    fn sooner_finish(
        &mut self,
        scheduler: &mut Scheduler,
        revision: RevisionId,
        need: Need,
        request: &Request,
    ) -> Option<Goal<P>> {
        let forecast = self.intake.forecast(self.now, scheduler);
        let wait = scheduler
            .predictor()
            .wait_of_new(&forecast, revision, need, request);
        // A call that would be refused, or would start at once, has no later chance.
        let can_move_later = wait.is_some() && !forecast.runs_all_at_once();
        let wait = wait.unwrap_or(Nanos::MAX);
        let mut allowance = allowance(wait, need, request)?;
        if can_move_later {
            allowance = allowance.min(self.queued.acceptable_wait(self.now, scheduler, need));
        }
        let until = self.now.saturating_add(SLOW_ANSWER.min(wait / 2));
        Some(Goal::Sooner { allowance, until })
    }

    /// Says whether there was a peer to ask.
    fn offer_held(
        &mut self,
        ticket: Ticket,
        mut held: Held<P, F>,
        load: impl FnOnce(&Self) -> Load,
    ) -> bool {
        let mut selector = Selector::new(self.now, &mut self.peers, &self.exchanges);
        let Some((peer, offer, terms)) = held.next_offer(&mut selector) else {
            return false;
        };
        let (load, purpose) = match held.goal() {
            Goal::OtherPool(_) => (Load::CLOSED, Purpose::OtherPool(ticket, terms)),
            Goal::Sooner { .. } | Goal::AnyPeer => (load(self), Purpose::Held(ticket, terms)),
        };
        self.held.insert(ticket, held);
        self.send(peer, load, vec![offer], purpose);
        true
    }

    fn search_afresh(&mut self) {
        self.peers.reset_probes();
        self.queued.search_soon(self.now);
    }

    fn search(&mut self, scheduler: &mut Scheduler) {
        if !self.queued.begin_search(self.now) || self.peers.is_empty() {
            return;
        }
        let forecast = self.intake.forecast(self.now, scheduler);
        let mut selector = Selector::new(self.now, &mut self.peers, &self.exchanges);
        let found = (self.queued).search(self.mode, scheduler, &forecast, &mut selector);
        if let Some((peer, batch)) = found {
            let (offers, calls) = batch.into_iter().unzip();
            let load = self.load(scheduler);
            self.send(peer, load, offers, Purpose::Queued(calls));
        }
    }

    fn invite(&mut self, scheduler: &mut Scheduler) {
        let selector = Selector::new(self.now, &mut self.peers, &self.exchanges);
        let is_alive = |peer: &P| selector.health(peer) < Health::Failed;
        if let Some(peer) = self.intake.invite(self.now, self.mode, scheduler, is_alive) {
            let load = self.load(scheduler);
            self.send(peer, load, Vec::new(), Purpose::Invitation);
        }
    }

    fn send(&mut self, peer: P, load: Load, offers: Vec<Offer<F>>, purpose: Purpose) {
        let exchange = self.exchanges.open(self.now, peer.clone(), purpose);
        self.steps.push_back(Step::Send {
            peer,
            exchange,
            message: Message { load, offers },
        });
    }

    fn note_sender(&mut self, peer: &P, message: &Message<F>) {
        self.intake.keep_senders(|sender| sender != peer);
        // One that takes no calls may be of another pool.
        if !message.load.is_open() || self.peers.is_empty() {
            return self.peers.forget(peer);
        }
        if message.is_invitation() {
            // What it declined while it was busy says nothing now.
            self.peers.forget(peer);
            self.queued.search_soon(self.now);
        }
        self.peers.note_load(self.now, peer, &message.load, None);
    }

    fn conclude(
        &mut self,
        scheduler: &mut Scheduler,
        exchange: Exchange<P>,
        answer: Option<Answer>,
    ) {
        let (peer, trip) = (exchange.peer, self.now - exchange.sent);
        let health = match answer {
            None => Health::Failed,
            Some(_) if trip > SLOW_ANSWER => Health::Slow,
            Some(_) => Health::Good,
        };
        self.peers.note_health(self.now, &peer, health);
        if let Some(answer) = &answer
            && !matches!(exchange.purpose, Purpose::OtherPool(..))
        {
            (self.peers).note_load(self.now, &peer, &answer.load, Some(trip));
        }
        let answer = answer.unwrap_or_default();
        match exchange.purpose {
            Purpose::Held(ticket, terms) | Purpose::OtherPool(ticket, terms) => {
                self.conclude_held(scheduler, ticket, terms, peer, &answer);
            }
            Purpose::Queued(calls) => self.conclude_queued(scheduler, &calls, &peer, &answer),
            Purpose::Invitation => {}
        }
    }

    fn conclude_held(
        &mut self,
        scheduler: &mut Scheduler,
        ticket: Ticket,
        terms: Terms,
        peer: P,
        answer: &Answer,
    ) {
        let Some(mut held) = self.held.remove(ticket) else {
            return;
        };
        if let Goal::Sooner { .. } = held.goal() {
            (self.peers).note_outcome(self.now, &peer, terms, answer.takes(0));
        }
        if answer.takes(0) {
            let call = ForwardedCall::Held(ticket);
            return self.steps.push_back(Step::Forward { call, peer });
        }
        held.note_declined(peer, terms, &answer.load);
        if !self.offer_held(ticket, held, |it| it.load(scheduler)) {
            self.steps.push_back(Step::Keep(ticket));
        }
    }

    fn conclude_queued(
        &mut self,
        scheduler: &mut Scheduler,
        calls: &[(CallKey, Terms)],
        peer: &P,
        answer: &Answer,
    ) {
        for (index, &(call, terms)) in calls.iter().enumerate() {
            // A band's first call has the most to gain, so it speaks for the rest.
            let is_alike = |it: &(_, Terms)| band(it.1.need.key) == band(terms.need.key);
            if !calls[..index].iter().any(is_alike) {
                (self.peers).note_outcome(self.now, peer, terms, answer.takes(index));
            }
            if answer.takes(index) && scheduler.is_waiting(call) {
                scheduler.handle_cancel(Duration::from_nanos(self.now), call);
                let (call, peer) = (ForwardedCall::Queued(call), peer.clone());
                self.steps.push_back(Step::Forward { call, peer });
            }
        }
        if answer.taken == 0 && self.mode == Mode::Leaving {
            // Calls that no peer serves must not hide those behind them.
            self.queued.rotate();
        }
        self.queued.search_soon(self.now);
    }
}
