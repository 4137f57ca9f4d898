//! Who is served next: the least work left within a tenant, and fair queueing between tenants.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use crate::node::tenants::{Account, LEEWAY, Tenants};
use crate::{Nanos, RevisionId, SandboxId, TenantId};

/// What wants a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Candidate {
    /// The best of a revision's ranked calls.
    Best(RevisionId),
    /// The first of them, while any is overdue.
    Overdue(RevisionId),
    /// A call that has begun, and lost its core.
    Job(SandboxId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    /// The cost. Overdue calls go by arrival instead, those that have begun first: behind a long
    /// queue they would stay paused, and pile up.
    priority: Nanos,
    pub(super) serial: u64,
    pub(super) cost: Nanos,
    pub(super) candidate: Candidate,
    pub(super) account: Account,
}

/// Where an account stands among the others. The lowest goes first.
pub(super) type Rank = (Nanos, Nanos);

#[derive(Debug, Default)]
pub(super) struct FairQueue {
    tenants: SecondaryMap<TenantId, Tenant>,
    order: BTreeSet<(Rank, Account)>,
    /// The accounts that are out of the order until `readmit`.
    passed: Vec<Account>,
    /// The entries of each revision's best and first overdue calls.
    of_revisions: SecondaryMap<RevisionId, [Option<Entry>; 2]>,
    of_jobs: SecondaryMap<SandboxId, Entry>,
    /// The sum of the tenants' `preempted`, each taken up to `most_counted`.
    counted: usize,
    most_counted: usize,
}

#[derive(Debug, Default)]
struct Tenant {
    revisions: usize,
    /// How many of its entries are those of jobs.
    preempted: usize,
    /// One for each of its accounts.
    flows: [Flow; 2],
}

#[derive(Debug, Default)]
struct Flow {
    entries: BTreeSet<Entry>,
    /// Its rank in the order. That may be too good, and is put right when it comes first.
    filed: Option<Rank>,
}

pub(super) fn rank(usage: &Tenants, account: Account, cost: Nanos) -> Rank {
    (usage.used(account).saturating_add(cost.min(LEEWAY)), cost)
}

impl Entry {
    pub(super) fn new(candidate: Candidate, account: Account, cost: Nanos, serial: u64) -> Self {
        let is_queued = !matches!(candidate, Candidate::Job(_));
        let priority = if account.is_overdue {
            is_queued.into()
        } else {
            cost
        };
        Self {
            priority,
            serial,
            cost,
            candidate,
            account,
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        matches!(self.candidate, Candidate::Job(_))
    }
}

impl FairQueue {
    pub(super) fn add_revision(&mut self, revision: RevisionId, tenant: TenantId) {
        self.of_revisions.insert(revision, [None; 2]);
        if !self.tenants.contains_key(tenant) {
            self.tenants.insert(tenant, Tenant::default());
        }
        self.tenants[tenant].revisions += 1;
    }

    pub(super) fn remove_revision(
        &mut self,
        usage: &Tenants,
        revision: RevisionId,
        tenant: TenantId,
    ) {
        self.set(usage, Candidate::Best(revision), None);
        self.set(usage, Candidate::Overdue(revision), None);
        self.of_revisions.remove(revision);
        self.tenants[tenant].revisions -= 1;
        if self.tenants[tenant].revisions == 0 {
            for account in Account::both(tenant) {
                self.file(usage, account);
            }
            self.tenants.remove(tenant);
        }
    }

    /// How many of the tenant's calls have begun and want a core.
    pub(super) fn preempted(&self, tenant: TenantId) -> usize {
        self.tenants[tenant].preempted
    }

    /// The same for all tenants, but no more of each than is counted.
    pub(super) fn counted_preempted(&self) -> usize {
        self.counted
    }

    pub(super) fn count_preempted_up_to(&mut self, most: usize) {
        self.most_counted = most;
        self.counted = self.tenants.values().map(|it| it.preempted.min(most)).sum();
    }

    pub(super) fn has_overdue_entry(&self, revision: RevisionId) -> bool {
        self.of_revisions[revision][1].is_some()
    }

    /// Replaces the candidate's entry, if it has one.
    pub(super) fn set(&mut self, usage: &Tenants, candidate: Candidate, new: Option<Entry>) {
        let old = match (candidate, new) {
            (Candidate::Best(it), _) => std::mem::replace(&mut self.of_revisions[it][0], new),
            (Candidate::Overdue(it), _) => std::mem::replace(&mut self.of_revisions[it][1], new),
            (Candidate::Job(it), Some(new)) => self.of_jobs.insert(it, new),
            (Candidate::Job(it), None) => self.of_jobs.remove(it),
        };
        if old == new {
            return;
        }
        if let Some(old) = old {
            if old.has_begun() {
                let preempted = &mut self.tenants[old.account.tenant].preempted;
                self.counted -= usize::from(*preempted <= self.most_counted);
                *preempted -= 1;
            }
            self.flow(old.account).entries.remove(&old);
            // Only there can the next entry be a cheaper one.
            if old.account.is_overdue {
                self.file(usage, old.account);
            }
        }
        if let Some(new) = new {
            if new.has_begun() {
                let preempted = &mut self.tenants[new.account.tenant].preempted;
                *preempted += 1;
                self.counted += usize::from(*preempted <= self.most_counted);
            }
            let flow = self.flow(new.account);
            flow.entries.insert(new);
            if (flow.filed).is_none_or(|filed| rank(usage, new.account, new.cost) < filed) {
                self.file(usage, new.account);
            }
        }
    }

    pub(super) fn first(&mut self, usage: &mut Tenants) -> Option<Entry> {
        loop {
            let &(_, account) = self.order.first()?;
            if self.order.len() == 1 || !self.file(usage, account) {
                let entry = *self.flow(account).entries.first()?;
                usage.note_first(account.tenant);
                return Some(entry);
            }
        }
    }

    /// The account's entries, in order.
    pub(super) fn entries(&self, account: Account) -> impl Iterator<Item = &Entry> {
        let flows = &self.tenants[account.tenant].flows;
        flows[usize::from(account.is_overdue)].entries.iter()
    }

    /// Lets the others pass an account that cannot be served.
    pub(super) fn pass(&mut self, account: Account) {
        if let Some(rank) = self.flow(account).filed.take() {
            self.order.remove(&(rank, account));
            self.passed.push(account);
        }
    }

    pub(super) fn readmit(&mut self, usage: &Tenants) {
        while let Some(account) = self.passed.pop() {
            if self.tenants.contains_key(account.tenant) {
                self.file(usage, account);
            }
        }
    }

    fn flow(&mut self, account: Account) -> &mut Flow {
        &mut self.tenants[account.tenant].flows[usize::from(account.is_overdue)]
    }

    /// Brings an account's rank up to date, and says whether it moved.
    fn file(&mut self, usage: &Tenants, account: Account) -> bool {
        let flow = self.flow(account);
        let new = flow.entries.first().map(|it| rank(usage, account, it.cost));
        let old = std::mem::replace(&mut flow.filed, new);
        if old != new {
            old.map(|old| self.order.remove(&(old, account)));
            new.map(|new| self.order.insert((new, account)));
        }
        old != new
    }
}
