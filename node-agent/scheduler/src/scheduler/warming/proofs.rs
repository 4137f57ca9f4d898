//! Starts that only show whether a revision can start. No call waits for one.
//!
//! A few begin at once. Those that come in bulk take turns by tenant, leave a node that has calls
//! nearly all of its time, and keep no sandbox. Retries are counted apart and come last, so that
//! revisions that keep failing hold up no other.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{PATIENCE, next_after};
use crate::adaptive::turns::TenantId;
use crate::scheduler::Scheduler;
use crate::{Nanos, RevisionId, SECOND};

/// More proofs than this of one tenant, or more tenants with proofs, are a bulk.
const FEW: usize = 8;
/// After a proof in bulk, the next waits this many times as long as it took. So fewer than one call
/// in twenty meets one.
const REST: Nanos = 32;
/// With no call for this long, a node needs no rest.
const QUIET: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    /// For so many sandboxes.
    Queued(usize),
    Begun,
    BegunInBulk,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Attempt {
    #[default]
    First,
    Retry,
}

impl Attempt {
    const IN_ORDER: [Self; 2] = [Self::First, Self::Retry];
}

#[derive(Debug, Default)]
pub(super) struct Proofs {
    /// For each kind of `Attempt`.
    lines: [BTreeMap<TenantId, Line>; 2],
    last_served: TenantId,
    /// The proofs in bulk that run or rest, one for each core at most.
    slots: Vec<Slot>,
    last_call: Option<Nanos>,
    /// When a slot frees up, if a proof waits for one.
    pub(super) wake: Option<Nanos>,
}

#[derive(Debug, Default)]
struct Line {
    /// It may name revisions that wait no more.
    queue: VecDeque<RevisionId>,
    /// How many are queued or have begun.
    open: usize,
}

#[derive(Debug)]
struct Slot {
    revision: RevisionId,
    /// `None` while it waits for its image or its turn.
    start: Option<Nanos>,
    /// While it runs, when patience with it runs out.
    end: Nanos,
}

impl Slot {
    fn free_at(&self, quiet_from: Nanos) -> Nanos {
        let took = self.start.map_or(0, |it| self.end - it);
        let rested = self.end.saturating_add(took * REST);
        rested.min(quiet_from).max(self.end)
    }
}

impl Scheduler {
    /// A `prewarm` that can wait. A real `prewarm` takes its place.
    pub fn verify(&mut self, now: Duration, revision: RevisionId, sandboxes: usize) {
        self.advance(now);
        if !self.is_active(revision) || self.revisions[revision].wishes.is_open() {
            return;
        }
        let record = &mut self.revisions[revision];
        record.wishes.proof = Some(Proof::Queued(sandboxes));
        record.wishes.attempt = match record.wishes.failures {
            0 => Attempt::First,
            _ => Attempt::Retry,
        };
        let lines = &mut self.warming.proofs.lines[record.wishes.attempt as usize];
        let line = lines.entry(record.tenant).or_default();
        line.open += 1;
        // An edit does not wait for an earlier bulk.
        match record.wishes.attempt {
            Attempt::First => line.queue.push_front(revision),
            Attempt::Retry => line.queue.push_back(revision),
        }
        self.settle();
    }

    /// Whether `verify` was the last to ask for a sandbox, and has had no outcome yet.
    pub fn is_verifying(&self, revision: RevisionId) -> bool {
        (self.revisions.get(revision)).is_some_and(|it| it.wishes.proof.is_some())
    }

    pub(in crate::scheduler) fn note_call(&mut self) {
        self.warming.proofs.last_call = Some(self.now);
    }

    pub(super) fn begin_few_proofs(&mut self) {
        self.warming.proofs.wake = None;
        for attempt in Attempt::IN_ORDER {
            let lines = &self.warming.proofs.lines[attempt as usize];
            if lines.is_empty() || lines.len() > FEW {
                continue;
            }
            let few = (lines.iter()).filter(|(_, it)| it.open <= FEW && !it.queue.is_empty());
            for tenant in few.map(|(&it, _)| it).collect::<Vec<_>>() {
                while self.begin_proof(attempt, tenant, Proof::Begun).is_some() {}
            }
        }
    }

    /// Gives `None` if none is queued or due.
    pub(super) fn begin_proof_in_bulk(&mut self) -> Option<()> {
        loop {
            let (now, proofs) = (self.now, &mut self.warming.proofs);
            let (attempt, tenant) = proofs.next_line()?;
            let quiet_from = match self.pool.memory().grants {
                0 => proofs.last_call.map_or(0, |it| it.saturating_add(QUIET)),
                _ => Nanos::MAX,
            };
            proofs.slots.retain(|it| it.free_at(quiet_from) > now);
            if proofs.slots.len() >= self.config.cores.max(1) {
                proofs.wake = proofs.slots.iter().map(|it| it.free_at(quiet_from)).min();
                return None;
            }
            if let Some(revision) = self.begin_proof(attempt, tenant, Proof::BegunInBulk) {
                self.warming.proofs.last_served = tenant;
                self.warming.proofs.slots.push(Slot {
                    revision,
                    start: None,
                    end: now.saturating_add(PATIENCE),
                });
                return Some(());
            }
        }
    }

    pub(super) fn end_proof(&mut self, revision: RevisionId) -> Option<Proof> {
        let record = &mut self.revisions[revision];
        let (proof, proofs) = (record.wishes.proof.take()?, &mut self.warming.proofs);
        let lines = &mut proofs.lines[record.wishes.attempt as usize];
        let line = lines.get_mut(&record.tenant)?;
        line.open -= 1;
        if line.open == 0 {
            lines.remove(&record.tenant);
        }
        for slot in proofs.slots.iter_mut().filter(|it| it.revision == revision) {
            slot.end = slot.end.min(self.now);
        }
        Some(proof)
    }

    fn begin_proof(
        &mut self,
        attempt: Attempt,
        tenant: TenantId,
        proof: Proof,
    ) -> Option<RevisionId> {
        loop {
            let line = self.warming.proofs.lines[attempt as usize].get_mut(&tenant)?;
            let revision = line.queue.pop_front()?;
            if let Some(record) = self.revisions.get_mut(revision)
                && let Some(Proof::Queued(sandboxes)) = record.wishes.proof
            {
                record.wishes.proof = Some(proof);
                self.wish_for(revision, sandboxes);
                return Some(revision);
            }
        }
    }
}

impl Proofs {
    pub(super) fn note_start(&mut self, now: Nanos, revision: RevisionId) {
        let is_own = |it: &&mut Slot| it.revision == revision && it.start.is_none();
        if let Some(slot) = self.slots.iter_mut().find(is_own) {
            (slot.start, slot.end) = (Some(now), now.saturating_add(PATIENCE));
        }
    }

    fn next_line(&self) -> Option<(Attempt, TenantId)> {
        Attempt::IN_ORDER.into_iter().find_map(|attempt| {
            next_after(&self.lines[attempt as usize], self.last_served)
                .find_map(|(&tenant, line)| (!line.queue.is_empty()).then_some((attempt, tenant)))
        })
    }
}
