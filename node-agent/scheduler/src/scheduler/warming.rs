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

    /// Gives the smallest of the tenant's functions that stood aside another try.
    pub(super) fn recall(&mut self, tenant: TenantId) {
        let from = (tenant, 0, RevisionId::from(KeyData::from_ffi(0)));
        if let Some(&(owner, memory, function)) = self.aside.range(from..).next()
            && owner == tenant
        {
            self.aside.remove(&(owner, memory, function));
            self.min_warms.insert((memory, function));
        }
    }

    pub(super) fn forget(&mut self, tenant: TenantId, function: RevisionId, memory: u64) {
        self.aside.remove(&(tenant, memory, function));
        self.min_warms.remove(&(memory, function));
        self.recall(tenant);
    }
}

impl Scheduler {
    pub fn set_min_warm(&mut self, now: Duration, function: RevisionId, min_warm: usize) {
        self.advance(now);
        if self.is_active(function) {
            self.pool.respecify(function, |it| it.min_warm = min_warm);
            self.warming.recall(self.functions[function].tenant);
            self.review(function);
            self.settle();
        }
    }

    /// Whether a prewarm, a proof or `min_warm` is unmet, can be met, and has not just failed.
    pub fn is_warming(&self, function: RevisionId) -> bool {
        if !self.is_active(function) || self.is_too_large(function) {
            return false;
        }
        let (wishes, stock) = (&self.functions[function].wishes, self.pool.stock(function));
        let protected = self.pool.memory().protected + u128::from(stock.spec.memory);
        let has_room = protected <= self.config.memory_pool.into() && self.may_protect(function);
        let can_grow = stock.starting() > 0 || has_room;
        wishes.is_open()
            || (wishes.failures == 0 && stock.ready() < stock.spec.min_warm && can_grow)
    }

    pub(super) fn review_wishes(&mut self, function: RevisionId) {
        let stock = self.pool.stock(function);
        if stock.live < stock.spec.min_warm {
            self.warming.min_warms.insert((stock.spec.memory, function));
        }
        self.review_prewarm(function);
    }

    pub(super) fn note_success(&mut self, function: RevisionId) {
        self.functions[function].wishes.failures = 0;
        self.set_retry(function, 0);
        self.set_failed_start(function, None);
        self.review(function);
    }

    pub(super) fn note_failure(&mut self, function: RevisionId) {
        self.end_prewarm(function);
        let wishes = &mut self.functions[function].wishes;
        wishes.failures = wishes.failures.saturating_add(1);
        self.back_off(function);
    }

    /// Twice as long after each failed start.
    pub(super) fn retry_delay(&self, function: RevisionId) -> Nanos {
        SECOND << (self.functions[function].wishes.failures.clamp(1, 16) - 1)
    }

    /// Holds back `min_warm`.
    pub(super) fn back_off(&mut self, function: RevisionId) {
        let delay = self.retry_delay(function).min(LONGEST_BACK_OFF);
        self.set_retry(function, self.now.saturating_add(delay));
    }

    pub(super) fn wake_warming(&mut self) {
        while let Some((function, proof)) = self.warming.ended.pop() {
            if let Some(record) = self.functions.get(function) {
                self.pool.reserve(function, record.wishes.prewarm.is_some());
                self.relieve(record.tenant);
                self.watch_idle(function);
                while proof == Some(Proof::BegunInBulk)
                    && let Some(sandbox) = self.pool.never_used(function)
                {
                    self.stop(sandbox);
                }
            }
        }
        self.warming.under_way.retain(|it| it.0 > self.now);
        while let Some(&(due, function)) = self.warming.retries.first()
            && due <= self.now
        {
            self.warming.retries.pop_first();
            if self.is_active(function) {
                self.review(function);
            }
        }
    }

    /// `min_warm` takes only memory that is free or held by spare sandboxes.
    pub(super) fn plan_min_warm(&mut self) {
        while let Some(&(_, function)) = self.warming.min_warms.first()
            && self.may_warm_up()
        {
            let spare = self.pool.spare_memory();
            if !self.fits(function, spare) {
                break;
            }
            self.warming.min_warms.pop_first();
            let stock = self.pool.stock(function);
            let (tenant, memory) = (stock.tenant, stock.spec.memory);
            let is_due = stock.live < stock.spec.min_warm
                && self.functions[function].wishes.retry_at <= self.now;
            if is_due && !self.tenant_can_spare(function) {
                self.warming.aside.insert((tenant, memory, function));
                continue;
            }
            self.warming.recall(tenant);
            if is_due && self.is_fit_to_warm(function) {
                self.warm_up(function);
            }
        }
    }

    /// Whether the tenant's limit leaves room for one more sandbox under `min_warm`.
    fn may_protect(&self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        let protected = self.pool.holding(stock.tenant).protected;
        protected + u128::from(stock.spec.memory) <= self.config.tenant_memory.into()
    }

    fn tenant_can_spare(&mut self, function: RevisionId) -> bool {
        self.fits_tenant(function, 0)
            || self.may_protect(function) && {
                let spare = self.pool.spare_memory_of(self.functions[function].tenant);
                self.fits_tenant(function, spare)
            }
    }

    fn may_warm_up(&self) -> bool {
        self.warming.under_way.len() < self.config.cores.max(2)
    }

    /// A function that has yet to show that it can start gets one try at a time.
    fn is_fit_to_warm(&mut self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        let is_on_trial = stock.ready() == 0 && stock.starting() > 0;
        !is_on_trial && !self.waits_at_max(function) && self.prepare(function)
    }

    fn warm_up(&mut self, function: RevisionId) {
        let sandbox = self.plan(function);
        let due = self.now.saturating_add(PATIENCE);
        self.warming.under_way.push_back((due, sandbox));
        self.warming.proofs.note_start(self.now, function);
        self.review(function);
    }

    /// A time of 0 means that there is no wait.
    fn set_retry(&mut self, function: RevisionId, at: Nanos) {
        let old = std::mem::replace(&mut self.functions[function].wishes.retry_at, at);
        self.warming.retries.remove(&(old, function));
        if at > 0 {
            self.warming.retries.insert((at, function));
        }
    }
}
