//! Starts that only show whether a revision can start. No call waits for one.
//!
//! A few begin at once. Those that come in bulk alternate between tenants, leave a node that has
//! calls nearly all of its time, and keep no sandbox. Retries are counted apart and come last, so
//! that revisions that keep failing hold up no other.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

use slotmap::SecondaryMap;

use crate::{Nanos, RevisionId, SECOND, TenantId};

/// A warm-up that takes longer than this lets the next one begin.
pub(super) const SLOW_WARM_UP: Nanos = 5 * SECOND;
/// More verifications than this of one tenant, or more tenants with any, are a bulk.
const FEW: usize = 8;
/// After one in bulk, the next waits this many times as long as it took. So fewer than one call in
/// twenty meets one.
const GAP: Nanos = 32;
/// With no call for this long, a node needs no such gap.
const QUIET: Nanos = 60 * SECOND;

#[derive(Debug, Default)]
pub(crate) struct Verifications {
    open: SecondaryMap<RevisionId, Verification>,
    /// For each kind of `Attempt`.
    batches: [BTreeMap<TenantId, Batch>; 2],
    last_served: TenantId,
    /// Those in bulk that run or are followed by their gap, one for each core at most.
    slots: Vec<Slot>,
    last_call: Option<Nanos>,
    /// When a slot frees up, if a verification waits for one.
    wake: Option<Nanos>,
}

#[derive(Debug)]
struct Verification {
    tenant: TenantId,
    attempt: Attempt,
    sandboxes: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Queued,
    Begun,
    BegunInBulk,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Attempt {
    First,
    Retry,
}

/// One tenant's verifications.
#[derive(Debug, Default)]
struct Batch {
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
    /// While it runs, when it stops holding up the next.
    end: Nanos,
}

impl Attempt {
    pub(crate) const IN_ORDER: [Self; 2] = [Self::First, Self::Retry];
}

impl Slot {
    fn free_at(&self, quiet_from: Nanos) -> Nanos {
        let took = self.start.map_or(0, |it| self.end - it);
        let after_gap = self.end.saturating_add(took * GAP);
        after_gap.min(quiet_from).max(self.end)
    }
}

impl Verifications {
    pub(crate) fn contains(&self, revision: RevisionId) -> bool {
        self.open.contains_key(revision)
    }

    pub(crate) fn push(
        &mut self,
        revision: RevisionId,
        tenant: TenantId,
        attempt: Attempt,
        sandboxes: usize,
    ) {
        let state = State::Queued;
        let verification = Verification {
            tenant,
            attempt,
            sandboxes,
            state,
        };
        self.open.insert(revision, verification);
        let batch = self.batches[attempt as usize].entry(tenant).or_default();
        batch.open += 1;
        // An edit does not wait for an earlier bulk.
        match attempt {
            Attempt::First => batch.queue.push_front(revision),
            Attempt::Retry => batch.queue.push_back(revision),
        }
    }

    /// The tenants whose queued verifications are too few to be a bulk.
    pub(crate) fn tenants_with_few(&self, attempt: Attempt) -> Vec<TenantId> {
        let batches = &self.batches[attempt as usize];
        if batches.is_empty() || batches.len() > FEW {
            return Vec::new();
        }
        let few = (batches.iter()).filter(|(_, it)| it.open <= FEW && !it.queue.is_empty());
        few.map(|(&tenant, _)| tenant).collect()
    }

    /// Begins the next of such a tenant's, and says how many sandboxes to prewarm for it.
    pub(crate) fn begin_one_of_few(
        &mut self,
        attempt: Attempt,
        tenant: TenantId,
    ) -> Option<(RevisionId, usize)> {
        self.begin(attempt, tenant, State::Begun)
    }

    /// The same for the next in bulk, if one is due. `take_slot` must follow its prewarm.
    pub(crate) fn begin_in_bulk(
        &mut self,
        now: Nanos,
        cores: usize,
        has_calls: bool,
    ) -> Option<(RevisionId, usize)> {
        loop {
            let (attempt, tenant) = self.next_batch()?;
            let quiet_from = match has_calls {
                true => Nanos::MAX,
                false => self.last_call.map_or(0, |it| it.saturating_add(QUIET)),
            };
            self.slots.retain(|it| it.free_at(quiet_from) > now);
            if self.slots.len() >= cores.max(1) {
                self.wake = self.slots.iter().map(|it| it.free_at(quiet_from)).min();
                return None;
            }
            if let Some(begun) = self.begin(attempt, tenant, State::BegunInBulk) {
                self.last_served = tenant;
                return Some(begun);
            }
        }
    }

    pub(crate) fn take_slot(&mut self, now: Nanos, revision: RevisionId) {
        self.slots.push(Slot {
            revision,
            start: None,
            end: now.saturating_add(SLOW_WARM_UP),
        });
    }

    /// Says how far it had got, if the revision had one.
    pub(crate) fn end(&mut self, now: Nanos, revision: RevisionId) -> Option<State> {
        let ended = self.open.remove(revision)?;
        let batches = &mut self.batches[ended.attempt as usize];
        let batch = batches.get_mut(&ended.tenant)?;
        batch.open -= 1;
        if batch.open == 0 {
            batches.remove(&ended.tenant);
        }
        for slot in self.slots.iter_mut().filter(|it| it.revision == revision) {
            slot.end = slot.end.min(now);
        }
        Some(ended.state)
    }

    pub(crate) fn note_call(&mut self, now: Nanos) {
        self.last_call = Some(now);
    }

    pub(super) fn note_start(&mut self, now: Nanos, revision: RevisionId) {
        let is_own = |it: &&mut Slot| it.revision == revision && it.start.is_none();
        if let Some(slot) = self.slots.iter_mut().find(is_own) {
            (slot.start, slot.end) = (Some(now), now.saturating_add(SLOW_WARM_UP));
        }
    }

    /// `begin_in_bulk` sets it again if only the want of a slot holds one back.
    pub(crate) fn clear_timeout(&mut self) {
        self.wake = None;
    }

    pub(super) fn next_timeout(&self) -> Nanos {
        self.wake.unwrap_or(Nanos::MAX)
    }

    fn begin(
        &mut self,
        attempt: Attempt,
        tenant: TenantId,
        state: State,
    ) -> Option<(RevisionId, usize)> {
        let batch = self.batches[attempt as usize].get_mut(&tenant)?;
        loop {
            let revision = batch.queue.pop_front()?;
            if let Some(open) = self.open.get_mut(revision)
                && open.state == State::Queued
            {
                open.state = state;
                return Some((revision, open.sandboxes));
            }
        }
    }

    fn next_batch(&self) -> Option<(Attempt, TenantId)> {
        Attempt::IN_ORDER.into_iter().find_map(|attempt| {
            round_robin(&self.batches[attempt as usize], self.last_served)
                .find_map(|(&tenant, it)| (!it.queue.is_empty()).then_some((attempt, tenant)))
        })
    }
}

/// Every tenant's entry once, beginning with the one that follows `last`.
pub(super) fn round_robin<T>(
    entries: &BTreeMap<TenantId, T>,
    last: TenantId,
) -> impl Iterator<Item = (&TenantId, &T)> {
    (entries.range((Excluded(last), Unbounded))).chain(entries.range(..=last))
}
