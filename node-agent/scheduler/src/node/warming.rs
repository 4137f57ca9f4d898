//! Which revisions want sandboxes that no call has asked for yet, and whose turn it is.
//!
//! These warm-ups hold no core, so they proceed on a busy node, and one that hangs blocks no call.
//! `min_warm` is kept up, while a prewarm is met once.

mod verifications;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotmap::{KeyData, SecondaryMap};

pub(crate) use self::verifications::Attempt;
use self::verifications::{SLOW_WARM_UP, State, Verifications, round_robin};
use super::pool::Pool;
use crate::{Nanos, RevisionId, SandboxId, TenantId};

#[derive(Debug, Default)]
pub(crate) struct Warming {
    prewarms: SecondaryMap<RevisionId, Prewarm>,
    /// Those that may want a sandbox. Each is checked again when its turn comes.
    due_prewarms: BTreeMap<TenantId, BTreeSet<RevisionId>>,
    last_prewarmed: TenantId,
    /// Their sandboxes stay reserved until the next timeout, which is due at once, so that the
    /// driver can first move calls over to them.
    ended: Vec<EndedPrewarm>,
    pub(crate) verifications: Verifications,

    /// The revisions below `min_warm` by memory, so that if the first does not fit, none does.
    below_min: BTreeSet<(u64, RevisionId)>,
    /// Those of them that their tenant has no room for.
    aside: BTreeSet<(TenantId, u64, RevisionId)>,
    /// The revisions that would warm a sandbox but for `max_sandboxes`.
    capped: BTreeSet<RevisionId>,
    /// The warm-ups under way, and when each stops holding up the next.
    under_way: VecDeque<(Nanos, SandboxId)>,
}

#[derive(Clone, Copy, Debug)]
struct Prewarm {
    target: usize,
    /// Ends it even if it loses its sandboxes as fast as they start.
    starts_left: usize,
}

#[derive(Debug)]
pub(super) struct EndedPrewarm {
    pub(super) revision: RevisionId,
    pub(super) keeps_sandboxes: bool,
}

impl Warming {
    /// Acts on a change in what a revision has or wants.
    pub(super) fn review(&mut self, now: Nanos, pool: &mut Pool, revision: RevisionId) {
        let own = pool.of(revision);
        if own.live < own.spec.min_warm {
            self.below_min.insert((own.spec.memory, revision));
        }
        let Some(prewarm) = self.prewarms.get(revision) else {
            if own.ready() > 0 {
                self.verifications.end(now, revision);
            }
            return;
        };
        if own.ready() >= prewarm.target || (prewarm.starts_left == 0 && own.starting() == 0) {
            self.end_prewarm(now, pool, revision);
        } else {
            (self.due_prewarms.entry(own.tenant).or_default()).insert(revision);
            pool.reserve(revision, true);
        }
    }

    pub(super) fn forget(&mut self, pool: &Pool, revision: RevisionId) {
        let own = pool.of(revision);
        self.aside.remove(&(own.tenant, own.spec.memory, revision));
        self.below_min.remove(&(own.spec.memory, revision));
        self.recall(own.tenant);
    }

    pub(super) fn next_timeout(&self) -> Nanos {
        if !self.ended.is_empty() {
            return 0;
        }
        let slow = self.under_way.front().map_or(Nanos::MAX, |it| it.0);
        slow.min(self.verifications.next_timeout())
    }

    /// Whether a prewarm or a verification is unmet.
    pub(crate) fn is_requested(&self, revision: RevisionId) -> bool {
        self.has_prewarm(revision) || self.verifications.contains(revision)
    }

    pub(super) fn has_prewarm(&self, revision: RevisionId) -> bool {
        self.prewarms.contains_key(revision)
    }

    /// A review must follow.
    pub(crate) fn begin_prewarm(&mut self, revision: RevisionId, target: usize) {
        let starts_left = target;
        (self.prewarms).insert(
            revision,
            Prewarm {
                target,
                starts_left,
            },
        );
    }

    /// Ends the revision's verification too.
    pub(crate) fn end_prewarm(&mut self, now: Nanos, pool: &Pool, revision: RevisionId) {
        let keeps_sandboxes = self.verifications.end(now, revision) != Some(State::BegunInBulk);
        if self.prewarms.remove(revision).is_some() && pool.of(revision).is_reserved {
            self.ended.push(EndedPrewarm {
                revision,
                keeps_sandboxes,
            });
        }
    }

    pub(super) fn pop_ended(&mut self) -> Option<EndedPrewarm> {
        self.ended.pop()
    }

    pub(crate) fn has_due_prewarm(&self) -> bool {
        !self.due_prewarms.is_empty()
    }

    /// Tenants alternate. The revision may be gone.
    pub(crate) fn pop_due_prewarm(&mut self) -> Option<RevisionId> {
        let (&tenant, _) = round_robin(&self.due_prewarms, self.last_prewarmed).next()?;
        let mut due = self.due_prewarms.remove(&tenant)?;
        let revision = due.pop_first();
        if !due.is_empty() {
            self.due_prewarms.insert(tenant, due);
        }
        revision
    }

    pub(crate) fn prewarm_wants_start(&self, pool: &Pool, revision: RevisionId) -> bool {
        (self.prewarms.get(revision))
            .is_some_and(|it| it.starts_left > 0 && pool.of(revision).live < it.target)
    }

    pub(crate) fn count_prewarm_start(&mut self, pool: &Pool, revision: RevisionId) {
        self.prewarms[revision].starts_left -= 1;
        self.last_prewarmed = pool.of(revision).tenant;
    }

    /// The smallest revision that may be below its `min_warm`.
    pub(crate) fn first_below_min(&self) -> Option<RevisionId> {
        self.below_min.first().map(|&(_, revision)| revision)
    }

    pub(crate) fn pop_below_min(&mut self) {
        self.below_min.pop_first();
    }

    /// Leaves a revision below its `min_warm` until its tenant is recalled.
    pub(crate) fn set_aside(&mut self, pool: &Pool, revision: RevisionId) {
        let own = pool.of(revision);
        self.aside.insert((own.tenant, own.spec.memory, revision));
    }

    /// Gives the smallest of the tenant's revisions that were set aside another try.
    pub(crate) fn recall(&mut self, tenant: TenantId) {
        let from = (tenant, 0, RevisionId::from(KeyData::from_ffi(0)));
        if let Some(&(owner, memory, revision)) = self.aside.range(from..).next()
            && owner == tenant
        {
            self.aside.remove(&(owner, memory, revision));
            self.below_min.insert((memory, revision));
        }
    }

    /// Has the revision reviewed once any sandbox has gone.
    pub(crate) fn wait_at_max(&mut self, revision: RevisionId) {
        self.capped.insert(revision);
    }

    /// The revision may be gone.
    pub(super) fn pop_capped(&mut self) -> Option<RevisionId> {
        self.capped.pop_first()
    }

    pub(crate) fn may_start(&self, cores: usize) -> bool {
        self.under_way.len() < cores.max(2)
    }

    pub(crate) fn note_start(&mut self, now: Nanos, revision: RevisionId, sandbox: SandboxId) {
        (self.under_way).push_back((now.saturating_add(SLOW_WARM_UP), sandbox));
        self.verifications.note_start(now, revision);
    }

    pub(crate) fn end_start(&mut self, sandbox: SandboxId) {
        self.under_way.retain(|it| it.1 != sandbox);
    }

    pub(super) fn forget_slow_starts(&mut self, now: Nanos) {
        self.under_way.retain(|it| it.0 > now);
    }
}
