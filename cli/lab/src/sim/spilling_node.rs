//! A node that spills over: stands in for the agent's dealings with its peers.

use std::collections::BTreeMap;

use corelane_scheduler::spill::{
    Answer, ExchangeId, ForwardedCall, Load, Message, Route, Spill, Step, Ticket,
};

use super::error::Error;
use super::node::{Node, describe};
use super::setup::Network;
use super::time::{Nanos, nanos};
use crate::Call;

pub(super) struct Packet {
    pub(super) to: usize,
    pub(super) payload: Payload,
}

pub(super) enum Payload {
    Message(ExchangeId, Message<u32>),
    Answer(ExchangeId, Answer),
    /// An index into the calls.
    Call(usize),
}

pub(super) struct SpillingNode<'a> {
    node: Node<'a>,
    calls: &'a [Call],
    network: Network,
    spill: Spill<u32, u32>,
    held: BTreeMap<Ticket, usize>,
    /// The figures that it gives out, and until when.
    figures: (Load, Nanos),
    packets: Vec<Packet>,
}

impl<'a> SpillingNode<'a> {
    pub(super) fn new(
        node: Node<'a>,
        calls: &'a [Call],
        index: usize,
        nodes: usize,
        network: Network,
        seed: u64,
    ) -> Self {
        let mut spill = Spill::new(seed.rotate_left(32) ^ index as u64);
        let others = (0..nodes as u32).filter(|&other| other != index as u32);
        spill.set_peers(others.collect());
        Self {
            node,
            calls,
            network,
            spill,
            held: BTreeMap::new(),
            figures: Default::default(),
            packets: Vec::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.node.is_idle()
    }

    pub(super) fn advance(&mut self, now: Nanos) -> Result<(), Error> {
        self.node.advance(now)
    }

    pub(super) fn next_due(&mut self) -> Nanos {
        self.node.next_due(self.spill.poll_timeout())
    }

    /// From the gateway.
    pub(super) fn arrive(&mut self, index: usize) {
        let call = &self.calls[index];
        let (function, now) = (self.node.function(call.function), self.node.now());
        let scheduler = &mut self.node.scheduler;
        match (self.spill).route(now, scheduler, function, &call.function, describe(call)) {
            Route::Here => self.keep(index),
            Route::Held(ticket) => _ = self.held.insert(ticket, index),
        }
    }

    pub(super) fn receive(&mut self, from: usize, payload: Payload) {
        let now = self.node.now();
        match payload {
            Payload::Message(exchange, message) => {
                let names = message.offers.iter().map(|offer| offer.function);
                let ids: BTreeMap<_, _> = names.map(|it| (it, self.node.function(it))).collect();
                let (scheduler, peer) = (&mut self.node.scheduler, Some(from as u32));
                let resolve = |name: &u32| ids.get(name).copied();
                let mut answer =
                    (self.spill).handle_message(now, scheduler, peer, &message, resolve);
                self.make_stale(&mut answer.load);
                self.send(from as u32, Payload::Answer(exchange, answer));
            }
            Payload::Answer(exchange, answer) => {
                (self.spill).handle_answer(now, &mut self.node.scheduler, exchange, Some(answer));
            }
            Payload::Call(index) => {
                let call = &self.calls[index];
                self.spill
                    .handle_moved_in(self.node.function(call.function));
                self.node.admit(index, call, self.network.delay);
            }
        }
    }

    /// Carries out what follows from the last event, and gives what is to be sent.
    pub(super) fn packets(&mut self) -> impl Iterator<Item = Packet> {
        while let Some(step) = self.spill.poll(self.node.now(), &mut self.node.scheduler) {
            match step {
                Step::Send {
                    peer,
                    exchange,
                    mut message,
                } => {
                    self.make_stale(&mut message.load);
                    self.send(peer, Payload::Message(exchange, message));
                }
                Step::Keep(ticket) => {
                    if let Some(index) = self.held.remove(&ticket) {
                        self.keep(index);
                    }
                }
                Step::Forward { call, peer } => {
                    let index = match call {
                        ForwardedCall::Held(ticket) => self.held.remove(&ticket),
                        ForwardedCall::Queued(call) => self.node.release(call),
                    };
                    index
                        .into_iter()
                        .for_each(|it| self.send(peer, Payload::Call(it)));
                }
            }
        }
        self.node.act();
        self.packets.drain(..)
    }

    fn keep(&mut self, index: usize) {
        let call = &self.calls[index];
        let id = self.node.admit(index, call, 0);
        (self.spill).track(&self.node.scheduler, id, &call.function, describe(call));
    }

    fn make_stale(&mut self, load: &mut Load) {
        if self.network.staleness == 0 {
            return;
        }
        let now = self.node.now().as_nanos() as Nanos;
        if now < self.figures.1 {
            load.clone_from(&self.figures.0);
        } else {
            let until = now.saturating_add(nanos(self.network.staleness));
            self.figures = (load.clone(), until);
        }
    }

    fn send(&mut self, to: u32, payload: Payload) {
        let to = to as usize;
        self.packets.push(Packet { to, payload });
    }
}
