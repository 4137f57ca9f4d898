//! Runs nodes side by side, and carries their messages and calls.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::member::{Letter, Member, Post};
use super::node::Node;
use super::{Error, NEVER, Nanos, Network, nanos};
use crate::{Call, Traffic};

pub(super) struct Cluster<'a> {
    members: Vec<Member<'a>>,
    delay: Nanos,
    /// When each node is next due. An entry of `wakes` counts only if it agrees.
    dues: Vec<Nanos>,
    wakes: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// All take as long, so they arrive in the order sent.
    in_flight: VecDeque<(Nanos, usize, Post)>,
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
        let member = |(index, node)| Member::new(node, calls, index, count, network, seed);
        Self {
            members: nodes.into_iter().enumerate().map(member).collect(),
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
        for ((index, call), node) in calls {
            let now = nanos(call.arrival);
            self.run_until(now)?;
            self.visit(now, node, |member| member.arrive(index))?;
        }
        self.run_until(NEVER - 1)?;
        if !self.members.iter().all(Member::is_idle) {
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
            if let Some(&Reverse((due, node))) = self.wakes.peek()
                && due <= delivery.min(limit)
            {
                self.wakes.pop();
                if self.dues[node] == due {
                    self.dues[node] = NEVER;
                    self.visit(due, node, |_| {})?;
                }
            } else if let Some((now, from, post)) = self.in_flight.pop_front_if(|it| it.0 <= limit)
            {
                self.visit(now, post.to, |member| member.receive(from, post.letter))?;
            } else {
                return Ok(());
            }
        }
    }

    fn visit(
        &mut self,
        now: Nanos,
        node: usize,
        event: impl FnOnce(&mut Member<'a>),
    ) -> Result<(), Error> {
        let member = &mut self.members[node];
        member.advance(now)?;
        event(member);
        let arrival = now.saturating_add(self.delay);
        for post in member.posts() {
            match post.letter {
                Letter::Call(_) => self.moved += 1,
                _ => self.sent[node] += 1,
            }
            self.in_flight.push_back((arrival, node, post));
        }
        let due = member.next_due().max(now);
        if due < self.dues[node] {
            self.dues[node] = due;
            self.wakes.push(Reverse((due, node)));
        }
        Ok(())
    }
}
