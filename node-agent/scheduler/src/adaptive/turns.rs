//! Whose turn it is: the least work left within a tenant, and fair queueing between tenants.

use std::collections::{BTreeMap, BTreeSet};

use slotmap::SlotMap;

use crate::{Nanos, RevisionId, SECOND, SandboxId};

/// How far an account may get ahead of another because its calls are shorter.
pub(crate) const LEEWAY: Nanos = 2 * SECOND;

slotmap::new_key_type! { pub(crate) struct TenantId; }

/// A tenant's overdue calls split its share with its other calls, so that they can neither starve
/// nor take the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub(crate) tenant: TenantId,
    pub(crate) is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claimant {
    /// For the best of its queued calls.
    Revision(RevisionId),
    /// For the first of its queued calls, while any is overdue.
    Overdue(RevisionId),
    /// A call that has begun, and lost its core.
    Job(SandboxId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    /// The cost. Overdue calls go by arrival instead, those that have begun first: behind a long
    /// queue they would stay paused, and pile up.
    priority: Nanos,
    pub(crate) serial: u64,
    pub(crate) cost: Nanos,
    pub(crate) claimant: Claimant,
    pub(crate) account: Account,
}

/// The lowest goes first.
pub(crate) type Standing = (Nanos, Nanos);

#[derive(Debug, Default)]
pub(crate) struct Turns {
    tenants: SlotMap<TenantId, Tenant>,
    ids: BTreeMap<u64, TenantId>,
    order: BTreeSet<(Standing, Account)>,
    /// The accounts that are out of the order until `readmit`.
    passed: Vec<Account>,
    /// No tenant counts as having used less, so none can save up while it is quiet.
    floor: Nanos,
    /// The sum of the tenants' `unseated`, each taken up to `most_counted`.
    counted: usize,
    most_counted: usize,
}

#[derive(Debug, Default)]
struct Tenant {
    number: u64,
    /// Its revisions, and its sandboxes that are stopping, whose memory still counts.
    holders: usize,
    /// Core time.
    used: Nanos,
    /// How much more of it went to overdue calls than to the others, within `LEEWAY`.
    balance: i64,
    /// How many of its claims are those of jobs.
    unseated: usize,
    /// One for each of its accounts.
    lines: [Line; 2],
}

#[derive(Debug, Default)]
struct Line {
    claims: BTreeSet<Claim>,
    /// Its place in the order. That may be too good, and is put right when it comes first.
    filed: Option<Standing>,
}

impl Claim {
    pub(crate) fn new(claimant: Claimant, account: Account, cost: Nanos, serial: u64) -> Self {
        let is_queued = !matches!(claimant, Claimant::Job(_));
        Self {
            priority: if account.is_overdue {
                is_queued.into()
            } else {
                cost
            },
            serial,
            cost,
            claimant,
            account,
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        matches!(self.claimant, Claimant::Job(_))
    }
}

impl Turns {
    pub(crate) fn add_revision(&mut self, tenant: u64) -> TenantId {
        let record = || Tenant {
            number: tenant,
            ..Tenant::default()
        };
        let id = *(self.ids.entry(tenant)).or_insert_with(|| self.tenants.insert(record()));
        self.retain(id);
        id
    }

    pub(crate) fn retain(&mut self, tenant: TenantId) {
        self.tenants[tenant].holders += 1;
    }

    /// Undoes `retain`, or `add_revision` for a revision that has no claims.
    pub(crate) fn release(&mut self, tenant: TenantId) {
        self.tenants[tenant].holders -= 1;
        if self.tenants[tenant].holders == 0 {
            for is_overdue in [false, true] {
                self.file(Account { tenant, is_overdue });
            }
            self.ids.remove(&self.tenants[tenant].number);
            self.tenants.remove(tenant);
        }
    }

    pub(crate) fn has(&self, tenant: TenantId) -> bool {
        self.tenants.contains_key(tenant)
    }

    pub(crate) fn tenant_count(&self) -> usize {
        self.tenants.len()
    }

    pub(crate) fn used(&self, account: Account) -> Nanos {
        let tenant = &self.tenants[account.tenant];
        let lead = i64::from(account.is_overdue) * tenant.balance;
        tenant.used.max(self.floor).saturating_add_signed(lead)
    }

    pub(crate) fn charge(&mut self, account: Account, time: Nanos) {
        let tenant = &mut self.tenants[account.tenant];
        tenant.used = tenant.used.max(self.floor).saturating_add(time);
        let (step, most) = (time.min(2 * LEEWAY) as i64, LEEWAY as i64);
        let change = if account.is_overdue { step } else { -step };
        tenant.balance = (tenant.balance + change).clamp(-most, most);
    }

    pub(crate) fn standing(&self, account: Account, cost: Nanos) -> Standing {
        (self.used(account).saturating_add(cost.min(LEEWAY)), cost)
    }

    /// How many of the tenant's calls have begun and want a seat.
    pub(crate) fn unseated(&self, tenant: TenantId) -> usize {
        self.tenants[tenant].unseated
    }

    pub(crate) fn counted_unseated(&self) -> usize {
        self.counted
    }

    pub(crate) fn count_unseated_up_to(&mut self, most: usize) {
        self.most_counted = most;
        self.counted = self.tenants.values().map(|it| it.unseated.min(most)).sum();
    }

    pub(crate) fn replace(&mut self, old: Option<Claim>, new: Option<Claim>) {
        if old == new {
            return;
        }
        if let Some(old) = old {
            if old.has_begun() {
                let unseated = &mut self.tenants[old.account.tenant].unseated;
                self.counted -= usize::from(*unseated <= self.most_counted);
                *unseated -= 1;
            }
            self.line(old.account).claims.remove(&old);
            // Only there can the next claim be a cheaper one.
            if old.account.is_overdue {
                self.file(old.account);
            }
        }
        if let Some(new) = new {
            if new.has_begun() {
                let unseated = &mut self.tenants[new.account.tenant].unseated;
                *unseated += 1;
                self.counted += usize::from(*unseated <= self.most_counted);
            }
            let standing = self.standing(new.account, new.cost);
            let line = self.line(new.account);
            line.claims.insert(new);
            if line.filed.is_none_or(|filed| standing < filed) {
                self.file(new.account);
            }
        }
    }

    pub(crate) fn first(&mut self) -> Option<Claim> {
        loop {
            let &(_, account) = self.order.first()?;
            if self.order.len() == 1 || !self.file(account) {
                let claim = *self.line(account).claims.first()?;
                self.note_turn(account.tenant);
                return Some(claim);
            }
        }
    }

    /// The account's claims, in order.
    pub(crate) fn claims(&self, account: Account) -> impl Iterator<Item = &Claim> {
        let lines = &self.tenants[account.tenant].lines;
        lines[usize::from(account.is_overdue)].claims.iter()
    }

    /// Lets the others pass an account that cannot use its turn.
    pub(crate) fn pass(&mut self, account: Account) {
        if let Some(standing) = self.line(account).filed.take() {
            self.order.remove(&(standing, account));
            self.passed.push(account);
        }
    }

    pub(crate) fn readmit(&mut self) {
        while let Some(account) = self.passed.pop() {
            if self.has(account.tenant) {
                self.file(account);
            }
        }
    }

    /// It is the tenant's turn, so any that are far behind it have not wanted more.
    pub(crate) fn note_turn(&mut self, tenant: TenantId) {
        let used = self.tenants[tenant].used;
        self.floor = self.floor.max(used.saturating_sub(LEEWAY));
    }

    fn line(&mut self, account: Account) -> &mut Line {
        &mut self.tenants[account.tenant].lines[usize::from(account.is_overdue)]
    }

    /// Brings an account's place up to date, and says whether it moved.
    fn file(&mut self, account: Account) -> bool {
        let cost = self.line(account).claims.first().map(|claim| claim.cost);
        let new = cost.map(|cost| self.standing(account, cost));
        let old = std::mem::replace(&mut self.line(account).filed, new);
        if old != new {
            old.map(|old| self.order.remove(&(old, account)));
            new.map(|new| self.order.insert((new, account)));
        }
        old != new
    }
}
