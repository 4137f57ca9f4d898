//! Which calls go to which peers, and which of theirs this node takes.

use std::{mem, sync::Arc, time::Duration};

use corelane_proto::mesh::{Function, Offers};
use corelane_scheduler::{
    CallKey, Request, RevisionId, Scheduler,
    spill::{Answer, ExchangeId, ForwardedCall, Mode, Route, Spill, Step, Ticket},
};

use super::call_table::Position;
use crate::{
    common::{error::CallError, phase::Phase},
    functions::Functions,
    mesh::{Directory, Remote, decode_offers, encode_offers},
};

pub(super) struct Forwarding {
    spill: Spill<Remote, Arc<str>>,
    directory: Directory,
    /// The policy's `spillOver`.
    is_enabled: bool,
    mode: Mode,
}

pub(super) enum Decision {
    Offer(Exchange),
    /// No peer has taken this held call.
    Keep(Position),
    Forward(Position, Remote),
}

/// Offers for a peer, whose answer goes to [`Forwarding::handle_answer`].
pub(super) struct Exchange {
    pub(super) id: ExchangeId,
    pub(super) peer: Remote,
    pub(super) offers: Offers,
}

impl Forwarding {
    pub(super) fn new(is_enabled: bool) -> Self {
        Self {
            spill: Spill::new(rand::random()),
            directory: Directory::default(),
            is_enabled,
            mode: Mode::Open,
        }
    }

    pub(super) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(super) fn set_enabled(&mut self, is_enabled: bool) {
        self.is_enabled = is_enabled;
        self.edit_directory(|_| ());
    }

    /// Changes who the peers are.
    pub(super) fn edit_directory(&mut self, edit: impl FnOnce(&mut Directory)) {
        edit(&mut self.directory);
        self.spill.set_peers(match self.is_enabled {
            true => self.directory.neighbours(),
            false => Arc::default(),
        });
    }

    pub(super) fn set_elsewhere(&mut self, key: &str, pools: Vec<String>) {
        self.directory.set_elsewhere(key, pools);
    }

    pub(super) fn mode(&self, phase: Phase) -> Mode {
        if !self.is_enabled {
            Mode::Closed
        } else if phase >= Phase::Draining || self.directory.is_leaving() {
            Mode::Leaving
        } else if phase < Phase::Ready {
            Mode::Closed
        } else {
            Mode::Open
        }
    }

    /// Follows every event, until it gives `None`.
    pub(super) fn poll<I>(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        functions: &Functions<I>,
        phase: Phase,
    ) -> Option<Decision> {
        let mode = self.mode(phase);
        if mem::replace(&mut self.mode, mode) != mode {
            self.spill.set_mode(mode);
        }
        Some(match self.spill.poll(now, scheduler)? {
            Step::Send {
                peer,
                exchange: id,
                message,
            } => {
                let offers = encode_offers(message, |key| revision_of(functions, key).cloned());
                Decision::Offer(Exchange { id, peer, offers })
            }
            Step::Keep(ticket) => Decision::Keep(Position::Held(ticket)),
            Step::Forward { call, peer } => match call {
                ForwardedCall::Held(ticket) => Decision::Forward(Position::Held(ticket), peer),
                ForwardedCall::Queued(call) => Decision::Forward(Position::Queued(call), peer),
            },
        })
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.spill.poll_timeout()
    }

    // This node's calls.

    /// Gives a ticket if peers are to be asked before the call joins the queue. Unless it
    /// `may_spill`, they are asked only if it cannot run here.
    pub(super) fn hold<I>(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        functions: &Functions<I>,
        key: &Arc<str>,
        request: Request,
        may_spill: bool,
    ) -> Option<Ticket> {
        if !self.is_enabled {
            return None;
        }
        let Some(id) = functions.runnable(key) else {
            let servers = self.directory.servers(key, functions.contains(key))?;
            return Some(self.spill.route_away(now, key, request, servers));
        };
        match may_spill.then(|| self.spill.route(now, scheduler, id, key, request))? {
            Route::Held(ticket) => Some(ticket),
            Route::Here => None,
        }
    }

    pub(super) fn cancel(&mut self, ticket: Ticket) {
        self.spill.cancel(ticket);
    }

    /// Lets a call that is queued be offered later.
    pub(super) fn track(
        &mut self,
        scheduler: &Scheduler,
        call: CallKey,
        key: &Arc<str>,
        request: Request,
    ) {
        self.spill.track(scheduler, call, key, request);
    }

    pub(super) fn handle_answer(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        exchange: ExchangeId,
        answer: Option<Answer>,
    ) {
        self.spill.handle_answer(now, scheduler, exchange, answer);
    }

    pub(super) fn avoid(&mut self, now: Duration, peer: &Remote) {
        self.spill.handle_failure(now, peer);
    }

    /// Whom to ask, group by group, for a call that cannot run here and that no offer has placed.
    pub(super) fn last_resorts<I>(&self, functions: &Functions<I>, key: &str) -> [Vec<Remote>; 2] {
        match self.is_enabled && functions.runnable(key).is_none() {
            true => self.directory.last_resorts(key, functions.contains(key)),
            false => Default::default(),
        }
    }

    /// The error for a function that this node lacks, once no peer has taken its call.
    pub(super) fn unserved(&self, key: &str) -> CallError {
        match self.is_enabled && self.directory.is_elsewhere(key) {
            true => CallError::NoPeer("none that serves the function answers".to_owned()),
            false => CallError::UnknownFunction(key.to_owned()),
        }
    }

    // Peers' calls.

    pub(super) fn consider<I>(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        functions: &Functions<I>,
        offers: &Offers,
    ) -> Answer {
        let message = decode_offers(offers, |function| self.serves(functions, function));
        let from = self.directory.member(&offers.sender);
        let resolve = |key: &Arc<str>| functions.serving(key);
        (self.spill).handle_message(now, scheduler, from, &message, resolve)
    }

    /// During a rollout, a call must not meet older code than its node has already served.
    pub(super) fn serves<I>(&self, functions: &Functions<I>, wanted: &Function) -> bool {
        let is_same = |ours: &String| wanted.revision.is_empty() || wanted.revision == *ours;
        self.is_enabled && revision_of(functions, &wanted.key).is_some_and(is_same)
    }

    pub(super) fn note_arrival_from_peer(&mut self, revision: RevisionId) {
        self.spill.handle_moved_in(revision);
    }
}

/// The id of the revision that a call to the function would meet here.
fn revision_of<'a, I>(functions: &'a Functions<I>, key: &str) -> Option<&'a String> {
    Some(&functions[functions.runnable(key)?].revision().id)
}
