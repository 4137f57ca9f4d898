//! Carries out the decisions to move calls.

use std::{collections::HashMap, sync::Arc};

use corelane_proto::mesh::{Function, Offers};
use corelane_scheduler::{
    Request, RevisionId,
    spill::{Answer, Leaver, Mode, Route, Spill, Step, Ticket},
};

use super::{
    Node,
    dispatch::{Verdict, VerdictSender},
    state::State,
};
use crate::{
    common::{error::CallError, phase::Phase},
    mesh::{Directory, Remote, decode_offers, encode_offers},
};

pub(super) struct Routing {
    pub(super) spill: Spill<Remote, Arc<str>>,
    /// Calls that are in no queue while peers are asked.
    pub(super) held: HashMap<Ticket, VerdictSender>,
    pub(super) directory: Directory,
    mode: Mode,
}

impl Routing {
    pub(super) fn new() -> Self {
        Self {
            spill: Spill::new(rand::random()),
            held: HashMap::new(),
            directory: Directory::default(),
            mode: Mode::Open,
        }
    }
}

impl State {
    /// Follows a change of the directory or the policy.
    pub(super) fn refresh_peers(&mut self) {
        let peers = match self.policy.spill_over {
            true => self.routing.directory.neighbours(),
            false => Arc::default(),
        };
        self.routing.spill.set_peers(peers);
    }

    /// Gives a ticket if peers are to be asked before the call joins the queue.
    pub(super) fn hold(&mut self, key: &str, request: Request, may_spill: bool) -> Option<Ticket> {
        if !self.policy.spill_over {
            return None;
        }
        let Some((name, id)) = self.runnable(key) else {
            let is_known = self.functions.contains_key(key);
            let servers = self.routing.directory.servers(key, is_known)?;
            let spill = &mut self.routing.spill;
            return Some(spill.route_away(self.now, &key.into(), request, servers));
        };
        let (spill, scheduler) = (&mut self.routing.spill, &mut self.scheduler);
        match may_spill.then(|| spill.route(self.now, scheduler, id, &name, request))? {
            Route::Held(ticket) => Some(ticket),
            Route::Here => None,
        }
    }

    /// The error for a function that this node lacks, once no peer has taken its call.
    pub(super) fn unserved(&self, key: &str) -> CallError {
        match self.policy.spill_over && self.routing.directory.is_elsewhere(key) {
            true => CallError::NoPeer("none that serves the function answers".to_owned()),
            false => CallError::UnknownFunction(key.to_owned()),
        }
    }

    /// Runs after every event, and says whether it did anything.
    pub(super) fn spill_over(&mut self, node: &Node) -> bool {
        let mode = self.mode();
        if std::mem::replace(&mut self.routing.mode, mode) != mode {
            self.routing.spill.set_mode(mode);
        }
        let mut has_acted = false;
        while let Some(step) = self.routing.spill.poll(self.now, &mut self.scheduler) {
            self.take_step(node, step);
            has_acted = true;
        }
        has_acted
    }

    fn take_step(&mut self, node: &Node, step: Step<Remote, Arc<str>>) {
        let (caller, verdict) = match step {
            Step::Send {
                peer,
                exchange,
                message,
            } => {
                let revision =
                    |key: &str| self.runnable(key).map(|it| self.revision_id(it.1).into());
                let (offers, node) = (encode_offers(message, revision), node.clone());
                tokio::spawn(async move {
                    let answer = node.mesh().exchange(&peer, offers).await;
                    node.update(|state| {
                        let (spill, scheduler) = (&mut state.routing.spill, &mut state.scheduler);
                        spill.handle_answer(state.now, scheduler, exchange, answer);
                    });
                });
                return;
            }
            Step::Keep(ticket) => (self.routing.held.remove(&ticket), Verdict::Keep),
            Step::Move { call, peer } => {
                let caller = match call {
                    Leaver::Held(ticket) => self.routing.held.remove(&ticket),
                    Leaver::Queued(call) => self.waiters.remove(&call).map(|waiter| waiter.turn),
                };
                (caller, Verdict::Move(peer))
            }
        };
        if let Some(caller) = caller {
            let _ = caller.send(Ok(verdict));
        }
    }

    fn mode(&self) -> Mode {
        let phase = self.current_phase();
        if !self.policy.spill_over {
            Mode::Closed
        } else if phase >= Phase::Draining || self.routing.directory.is_leaving() {
            Mode::Leaving
        } else if phase < Phase::Ready {
            Mode::Closed
        } else {
            Mode::Open
        }
    }

    /// A function that this node has, may run, and has the memory for.
    fn runnable(&self, key: &str) -> Option<(Arc<str>, RevisionId)> {
        let (name, function) = self.functions.get_key_value(key)?;
        let deployed = &self.revisions[function.serving];
        let fits = deployed.refusal.is_none() && deployed.revision.memory <= self.memory_pool();
        fits.then(|| (name.clone(), function.serving))
    }

    fn revision_id(&self, function: RevisionId) -> &str {
        &self.revisions[function].revision.id
    }

    /// During a rollout, a call must not meet older code than its node has already served.
    fn serves(&self, function: &Function) -> bool {
        let is_same =
            |id| function.revision.is_empty() || function.revision == self.revision_id(id);
        self.policy.spill_over && self.runnable(&function.key).is_some_and(|it| is_same(it.1))
    }
}

impl Node {
    /// Changes who the peers are, or what they serve.
    pub(crate) fn edit_directory(&self, edit: impl FnOnce(&mut Directory)) {
        self.update(|state| {
            edit(&mut state.routing.directory);
            state.refresh_peers();
        });
    }

    pub(crate) fn set_elsewhere(&self, key: &str, pools: Vec<String>) {
        let mut state = self.0.state.lock();
        state.routing.directory.set_elsewhere(key, pools);
    }

    pub(crate) fn peer_addresses(&self) -> Vec<String> {
        self.0.state.lock().routing.directory.addresses()
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.0.state.lock().mode() == Mode::Leaving
    }

    pub(crate) fn consider(&self, offers: &Offers) -> Answer {
        self.update(|state| {
            let message = decode_offers(offers, |function| state.serves(function));
            let from = state.routing.directory.member(&offers.sender);
            let resolve = |key: &Arc<str>| Some(state.functions.get(key)?.serving);
            let (spill, scheduler) = (&mut state.routing.spill, &mut state.scheduler);
            spill.handle_message(state.now, scheduler, from, &message, resolve)
        })
    }

    /// Whether it would take a call that has nowhere else to go.
    pub(crate) fn would_serve(&self, function: &Function) -> bool {
        let state = self.0.state.lock();
        let is_open = (Phase::Warming..Phase::Closing).contains(&state.current_phase());
        is_open && state.serves(function)
    }

    pub(super) fn can_run(&self, key: &str) -> bool {
        self.0.state.lock().runnable(key).is_some()
    }

    /// For a call that cannot run here, and that no offer has placed.
    pub(super) async fn last_resort(&self, key: &str) -> Option<Remote> {
        let groups = {
            let state = self.0.state.lock();
            if !state.policy.spill_over || state.runnable(key).is_some() {
                return None;
            }
            let is_known = state.functions.contains_key(key);
            state.routing.directory.last_resorts(key, is_known)
        };
        for peers in groups {
            if let Some(peer) = self.mesh().locate(key, peers).await {
                return Some(peer);
            }
        }
        None
    }

    pub(crate) fn avoid(&self, peer: &Remote) {
        self.update(|state| state.routing.spill.handle_failure(state.now, peer));
    }
}
