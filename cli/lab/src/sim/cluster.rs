//! Runs nodes side by side, and carries their messages and calls.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::error::Error;
use super::node::Node;
use super::setup::Network;
use super::spilling_node::{Packet, Payload, SpillingNode};
use super::time::{NEVER, Nanos, nanos};
use crate::{Call, Traffic};

pub(super) struct Cluster<'a> {
    nodes: Vec<SpillingNode<'a>>,
    delay: Nanos,
    /// When each node is next due. An entry of `wakes` counts only if it agrees.
    dues: Vec<Nanos>,
    wakes: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// All take as long, so they arrive in the order sent.
    in_flight: VecDeque<(Nanos, usize, Packet)>,
    sent: Vec<u64>,
    moved: u64,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(
        nodes: Vec<Node<'a>>,
        calls: &'a [Call],
        network: Network,
        seed: u64,
    ) -> Self {
        let count = nodes.len();
        let join = |(index, node)| SpillingNode::new(node, calls, index, count, network, seed);
        Self {
            nodes: nodes.into_iter().enumerate().map(join).collect(),
            delay: nanos(network.delay),
            dues: vec![NEVER; count],
            wakes: BinaryHeap::new(),
            in_flight: VecDeque::new(),
            sent: vec![0; count],
            moved: 0,
        }
    }

    /// Takes the calls in arrival order, each with its index and its node.
    pub(super) fn serve(
        mut self,
        calls: impl Iterator<Item = ((usize, &'a Call), usize)>,
    ) -> Result<Traffic, Error> {
        for ((index, call), at) in calls {
            let now = nanos(call.arrival);
            self.run_until(now)?;
            self.drive(now, at, |node| node.arrive(index))?;
        }
        self.run_until(NEVER - 1)?;
        if !self.nodes.iter().all(SpillingNode::is_idle) {
            return Err(Error::Endless);
        }
        Ok(Traffic {
            moved_calls: self.moved,
            messages: self.sent.iter().sum(),
            most_messages: self.sent.into_iter().max().unwrap_or(0),
        })
    }

    /// Within an instant, nodes' own events come before what reaches them.
    fn run_until(&mut self, limit: Nanos) -> Result<(), Error> {
        loop {
            let delivery = self.in_flight.front().map_or(NEVER, |it| it.0);
            if let Some(&Reverse((due, at))) = self.wakes.peek()
                && due <= delivery.min(limit)
            {
                self.wakes.pop();
                if self.dues[at] == due {
                    self.dues[at] = NEVER;
                    self.drive(due, at, |_| {})?;
                }
            } else if let Some((now, from, packet)) =
                self.in_flight.pop_front_if(|it| it.0 <= limit)
            {
                self.drive(now, packet.to, |node| node.receive(from, packet.payload))?;
            } else {
                return Ok(());
            }
        }
    }

    fn drive(
        &mut self,
        now: Nanos,
        at: usize,
        event: impl FnOnce(&mut SpillingNode<'a>),
    ) -> Result<(), Error> {
        let node = &mut self.nodes[at];
        node.advance(now)?;
        event(node);
        let arrival = now.saturating_add(self.delay);
        for packet in node.packets() {
            match packet.payload {
                Payload::Call(_) => self.moved += 1,
                _ => self.sent[at] += 1,
            }
            self.in_flight.push_back((arrival, at, packet));
        }
        let due = node.next_due().max(now);
        if due < self.dues[at] {
            self.dues[at] = due;
            self.wakes.push(Reverse((due, at)));
        }
        Ok(())
    }
}
