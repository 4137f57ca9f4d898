//! Calls that running calls make and wait for.
//!
//! A child is queued as any call is. But whatever holds up the queue may be waiting for its parent,
//! so each parent's first child also has a way of its own to a sandbox, and to its parent's core.

mod deadlock;
mod habits;
mod headroom;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

pub(super) use self::habits::Habits;
pub(super) use self::headroom::Entry;
use super::Scheduler;
use crate::node::cores::Grant;
use crate::node::queue::Stage;
use crate::{CallId, Nanos, Request, RevisionId, SandboxId};

/// A shared sandbox may have a thousand parents, so only payloads this small pass a full queue.
const SMALL_PAYLOAD: u64 = 64 << 10;

#[derive(Debug, Default)]
pub(super) struct Chains {
    /// The revisions that have calls here, and may make calls.
    callers: BTreeSet<RevisionId>,
    trials: VecDeque<(Nanos, RevisionId)>,
    /// Whether a child waits for room in the pool.
    pub(super) is_short_of_memory: bool,
}

/// What a child has to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Want {
    Core,
    /// An image or a start that is under way.
    Start,
    /// A sandbox of its revision, or room under any limit but the pool.
    Sandbox,
    Memory,
}

impl Chains {
    pub(super) fn next_wake(&self) -> Nanos {
        self.trials.front().map_or(Nanos::MAX, |it| it.0)
    }
}

impl Scheduler {
    /// Stands for `handle_arrival` if the running call `parent` waits for this one.
    pub fn handle_child_arrival(
        &mut self,
        now: Duration,
        parent: CallId,
        revision: RevisionId,
        request: Request,
    ) -> CallId {
        self.advance(now);
        let parent = self.sandbox_of(parent).map(|_| parent);
        self.admit(0, parent, revision, request)
    }

    /// Whether a full queue must keep the call. Those are no more than the calls that run.
    pub(super) fn is_vital(&self, call: CallId) -> bool {
        let parent = self.queue[call].parent();
        let Some((parent, sandbox)) = parent.and_then(|it| Some((it, self.sandbox_of(it)?))) else {
            return false;
        };
        match self.calls_in(sandbox) {
            1 => self.queue.is_first_child(call),
            // The driver may not know which of them made it, and name the same one each time.
            calls => {
                self.queue[call].bytes <= SMALL_PAYLOAD
                    && (self.queue[parent].kin.children <= calls || self.queue.is_first_child(call))
            }
        }
    }

    pub(super) fn has_children(&self, sandbox: SandboxId) -> bool {
        let others = self.members(sandbox).iter().map(|it| it.call);
        let mut calls = others.chain(self.adaptive.jobs[sandbox].call);
        calls.any(|it| self.queue.get(it).is_some_and(|call| call.kin.children > 0))
    }

    /// Under the five policies, one child at a time runs on its parent's core. If the parent
    /// computes meanwhile, the two share that core.
    pub(super) fn lane_to_borrow(&self, call: CallId) -> Option<Grant> {
        let parent = self.queue.parent_of(call)?;
        let Stage::Running(sandbox) = parent.stage else {
            return None;
        };
        if !self.config.strategy.pins() {
            return Some(Grant::Shared);
        }
        (self.pool[sandbox].grant).filter(|_| parent.kin.favourite == Some(call))
    }

    /// Serves the children of the revisions that `suits` picks, and says whether there were any.
    pub(super) fn serve_children(&mut self, suits: fn(&Self, RevisionId) -> bool) -> bool {
        let mut served = false;
        self.chains.is_short_of_memory = false;
        while self.queue.has_children() {
            let (mut wanting, mut from) = (Vec::new(), 0);
            self.chains.is_short_of_memory = false;
            while let Some((parent, call)) = self.queue.first_child_from(from) {
                let outcome = match suits(self, self.queue[call].revision) {
                    true => self.serve_child(call),
                    false => Err(Want::Core),
                };
                from = parent + u64::from(outcome.is_err());
                served |= outcome.is_ok();
                self.chains.is_short_of_memory |= outcome == Err(Want::Memory);
                if let Err(Want::Sandbox | Want::Memory) = outcome {
                    wanting.push(call);
                }
            }
            if !self.break_deadlock(wanting) {
                break;
            }
            (served, self.chains.is_short_of_memory) = (true, false);
        }
        served
    }

    fn serve_child(&mut self, call: CallId) -> Result<(), Want> {
        let revision = self.queue[call].revision;
        if self.queue[call].stage == Stage::Parked {
            return Err(Want::Start);
        }
        if self.leaves_headroom(call, Entry::Joins) && self.try_to_join(call) {
            return Ok(());
        }
        self.favour(call)?;
        if self.awaits_own_sandbox(revision) || !self.leaves_headroom(call, Entry::Alone) {
            return Err(Want::Sandbox);
        }
        let idle = self.pool.of(revision).warmest();
        if idle.is_none() && (self.is_diverted(revision) || !self.prepare(revision)) {
            self.divert(call);
        } else if self.is_adaptive() {
            self.seat_child(call, idle)?;
        } else if let Some(sandbox) = idle {
            self.run(call, sandbox, false);
        } else {
            let sandbox = self.sandbox_for_child(revision)?;
            self.claim(call, sandbox);
        }
        Ok(())
    }

    /// Makes the call its parent's favourite, unless a sibling is under way as that.
    fn favour(&mut self, call: CallId) -> Result<(), Want> {
        let has_lane = self.may_take_lane(self.queue[call].revision);
        let Some((id, parent)) = self.queue.chain(self.queue[call].parent()).next() else {
            let has_core = self.cores.has_room() && has_lane;
            return (self.is_adaptive() || has_core)
                .then_some(())
                .ok_or(Want::Core);
        };
        let favourite = parent.kin.favourite.and_then(|it| self.queue.get(it));
        if favourite.is_none_or(|it| it.stage.is_queued()) {
            self.queue.kin_mut(id).favourite = Some(call);
        } else if (self.config.strategy.pins() || !has_lane) && self.slots(parent.revision) == 1 {
            return Err(Want::Core);
        }
        Ok(())
    }

    fn sandbox_for_child(&mut self, revision: RevisionId) -> Result<SandboxId, Want> {
        if let Some(sandbox) = self.pool.of(revision).warm_ups.front() {
            Ok(sandbox)
        } else if !self.can_fit_tenant(revision) {
            Err(Want::Sandbox)
        } else if self.fits(revision, self.pool.memory().idle) {
            Ok(self.plan(revision))
        } else {
            Err(Want::Memory)
        }
    }
}
