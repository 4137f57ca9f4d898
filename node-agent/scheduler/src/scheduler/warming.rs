//! Starts sandboxes that no call has asked for yet.
//!
//! These warm-ups hold no core, so they proceed on a busy node, and one that hangs blocks no call.

mod prewarm;
mod proofs;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use slotmap::KeyData;

use self::prewarm::Prewarm;
use self::proofs::{Attempt, Proof, Proofs};
use super::Scheduler;
use crate::adaptive::turns::TenantId;
use crate::{Nanos, RevisionId, SECOND, SandboxId};

const LONGEST_BACK_OFF: Nanos = 300 * SECOND;
/// A warm-up that takes longer than this lets the next one begin.
const PATIENCE: Nanos = 5 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Warming {
    /// Functions that may want a sandbox. Each is checked again when its turn comes.
    prewarms: BTreeMap<TenantId, BTreeSet<RevisionId>>,
    last_prewarmed: TenantId,
    proofs: Proofs,
    /// By memory, so that if the first does not fit, none does.
    min_warms: BTreeSet<(u64, RevisionId)>,
    /// Those of them that their tenant has no room for.
    aside: BTreeSet<(TenantId, u64, RevisionId)>,
    retries: BTreeSet<(Nanos, RevisionId)>,
    /// The warm-ups under way, and when patience with each runs out.
    under_way: VecDeque<(Nanos, SandboxId)>,
    /// Functions whose prewarm has ended. Their sandboxes stay reserved until the next timeout,
    /// which is due at once, so that the driver can first move calls over to them.
    ended: Vec<(RevisionId, Option<Proof>)>,
}

#[derive(Debug, Default)]
pub(super) struct Wishes {
    prewarm: Option<Prewarm>,
    proof: Option<Proof>,
    /// That of its latest proof.
    attempt: Attempt,
    /// How many starts in a row have failed.
    failures: u32,
    retry_at: Nanos,
}

impl Wishes {
    fn is_open(&self) -> bool {
        self.prewarm.is_some() || self.proof.is_some()
    }
}

/// Every tenant's entry once, beginning with the one whose turn follows that of `last`.
fn next_after<T>(
    entries: &BTreeMap<TenantId, T>,
    last: TenantId,
) -> impl Iterator<Item = (&TenantId, &T)> {
    (entries.range((Excluded(last), Unbounded))).chain(entries.range(..=last))
}

impl Warming {
    pub(super) fn next_wake(&self) -> Nanos {
        if !self.ended.is_empty() {
            return 0;
        }
        let retry = self.retries.first().map_or(Nanos::MAX, |it| it.0);
        let retry = retry.min(self.proofs.wake.unwrap_or(Nanos::MAX));
        retry.min(self.under_way.front().map_or(Nanos::MAX, |it| it.0))
    }

    pub(super) fn end_start(&mut self, sandbox: SandboxId) {
        self.under_way.retain(|it| it.1 != sandbox);
    }

    /// Gives the smallest of the tenant's revisions that stood aside another try.
    pub(super) fn recall(&mut self, tenant: TenantId) {
        let from = (tenant, 0, RevisionId::from(KeyData::from_ffi(0)));
        if let Some(&(owner, memory, revision)) = self.aside.range(from..).next()
            && owner == tenant
        {
            self.aside.remove(&(owner, memory, revision));
            self.min_warms.insert((memory, revision));
        }
    }

    pub(super) fn forget(&mut self, tenant: TenantId, revision: RevisionId, memory: u64) {
        self.aside.remove(&(tenant, memory, revision));
        self.min_warms.remove(&(memory, revision));
        self.recall(tenant);
    }
}

impl Scheduler {
    pub fn set_min_warm(&mut self, now: Duration, revision: RevisionId, min_warm: usize) {
        self.advance(now);
        if self.is_active(revision) {
            self.pool.respecify(revision, |it| it.min_warm = min_warm);
            self.warming.recall(self.revisions[revision].tenant);
            self.review(revision);
            self.settle();
        }
    }

    /// Whether a prewarm, a proof or `min_warm` is unmet, can be met, and has not just failed.
    pub fn is_warming(&self, revision: RevisionId) -> bool {
        if !self.is_active(revision) || self.is_too_large(revision) {
            return false;
        }
        let (wishes, own_pool) = (&self.revisions[revision].wishes, self.pool.of(revision));
        let protected = self.pool.memory().protected + u128::from(own_pool.spec.memory);
        let has_room = protected <= self.config.memory_pool.into() && self.may_protect(revision);
        let can_grow = own_pool.starting() > 0 || has_room;
        wishes.is_open()
            || (wishes.failures == 0 && own_pool.ready() < own_pool.spec.min_warm && can_grow)
    }

    pub(super) fn review_wishes(&mut self, revision: RevisionId) {
        let own_pool = self.pool.of(revision);
        if own_pool.live < own_pool.spec.min_warm {
            self.warming
                .min_warms
                .insert((own_pool.spec.memory, revision));
        }
        self.review_prewarm(revision);
    }

    pub(super) fn note_success(&mut self, revision: RevisionId) {
        self.revisions[revision].wishes.failures = 0;
        self.set_retry(revision, 0);
        self.set_failed_start(revision, None);
        self.review(revision);
    }

    pub(super) fn note_failure(&mut self, revision: RevisionId) {
        self.end_prewarm(revision);
        let wishes = &mut self.revisions[revision].wishes;
        wishes.failures = wishes.failures.saturating_add(1);
        self.back_off(revision);
    }

    /// Twice as long after each failed start.
    pub(super) fn retry_delay(&self, revision: RevisionId) -> Nanos {
        SECOND << (self.revisions[revision].wishes.failures.clamp(1, 16) - 1)
    }

    /// Holds back `min_warm`.
    pub(super) fn back_off(&mut self, revision: RevisionId) {
        let delay = self.retry_delay(revision).min(LONGEST_BACK_OFF);
        self.set_retry(revision, self.now.saturating_add(delay));
    }

    pub(super) fn wake_warming(&mut self) {
        while let Some((revision, proof)) = self.warming.ended.pop() {
            if let Some(record) = self.revisions.get(revision) {
                self.pool.reserve(revision, record.wishes.prewarm.is_some());
                self.relieve(record.tenant);
                self.watch_idle(revision);
                while proof == Some(Proof::BegunInBulk)
                    && let Some(sandbox) = self.pool.never_used(revision)
                {
                    self.stop(sandbox);
                }
            }
        }
        self.warming.under_way.retain(|it| it.0 > self.now);
        while let Some(&(due, revision)) = self.warming.retries.first()
            && due <= self.now
        {
            self.warming.retries.pop_first();
            if self.is_active(revision) {
                self.review(revision);
            }
        }
    }

    /// `min_warm` takes only memory that is free or held by spare sandboxes.
    pub(super) fn plan_min_warm(&mut self) {
        while let Some(&(_, revision)) = self.warming.min_warms.first()
            && self.may_warm_up()
        {
            let spare = self.pool.spare_memory();
            if !self.fits(revision, spare) {
                break;
            }
            self.warming.min_warms.pop_first();
            let own_pool = self.pool.of(revision);
            let (tenant, memory) = (own_pool.tenant, own_pool.spec.memory);
            let is_due = own_pool.live < own_pool.spec.min_warm
                && self.revisions[revision].wishes.retry_at <= self.now;
            if is_due && !self.tenant_can_spare(revision) {
                self.warming.aside.insert((tenant, memory, revision));
                continue;
            }
            self.warming.recall(tenant);
            if is_due && self.is_fit_to_warm(revision) {
                self.warm_up(revision);
            }
        }
    }

    /// Whether the tenant's limit leaves room for one more sandbox under `min_warm`.
    fn may_protect(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        let protected = self.pool.memory_of(own_pool.tenant).protected;
        protected + u128::from(own_pool.spec.memory) <= self.config.tenant_memory.into()
    }

    fn tenant_can_spare(&mut self, revision: RevisionId) -> bool {
        self.fits_tenant(revision, 0)
            || self.may_protect(revision) && {
                let spare = self.pool.spare_memory_of(self.revisions[revision].tenant);
                self.fits_tenant(revision, spare)
            }
    }

    fn may_warm_up(&self) -> bool {
        self.warming.under_way.len() < self.config.cores.max(2)
    }

    /// A revision that has yet to show that it can start gets one try at a time.
    fn is_fit_to_warm(&mut self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        let is_on_trial = own_pool.ready() == 0 && own_pool.starting() > 0;
        !is_on_trial && !self.waits_at_max(revision) && self.prepare(revision)
    }

    fn warm_up(&mut self, revision: RevisionId) {
        let sandbox = self.plan(revision);
        let due = self.now.saturating_add(PATIENCE);
        self.warming.under_way.push_back((due, sandbox));
        self.warming.proofs.note_start(self.now, revision);
        self.review(revision);
    }

    /// A time of 0 means that there is no wait.
    fn set_retry(&mut self, revision: RevisionId, at: Nanos) {
        let old = std::mem::replace(&mut self.revisions[revision].wishes.retry_at, at);
        self.warming.retries.remove(&(old, revision));
        if at > 0 {
            self.warming.retries.insert((at, revision));
        }
    }
}
