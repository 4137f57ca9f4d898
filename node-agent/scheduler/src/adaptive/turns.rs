//! Whose turn it is: the least work left within a tenant, and fair queueing between tenants.

use std::collections::{BTreeMap, BTreeSet};

use slotmap::SlotMap;

use crate::{CallId, FunctionId, Nanos, SECOND, SandboxId};

/// How far a tenant may get ahead of another because its calls are shorter.
pub(crate) const LEEWAY: Nanos = 2 * SECOND;

slotmap::new_key_type! { pub(crate) struct AccountId; }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claimant {
    /// For the best of its queued calls.
    Function(FunctionId),
    /// The oldest queued call, once it is overdue.
    Oldest(CallId),
    /// A call that has begun, and lost its core.
    Job(SandboxId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    /// The cost, or 0 if overdue calls are to go by arrival.
    priority: Nanos,
    pub(crate) serial: u64,
    pub(crate) cost: Nanos,
    pub(crate) claimant: Claimant,
    pub(crate) account: AccountId,
}

/// The lowest goes first.
pub(crate) type Standing = (Nanos, Nanos);

#[derive(Debug)]
pub(crate) struct Turns {
    accounts: SlotMap<AccountId, Account>,
    tenants: BTreeMap<u64, AccountId>,
    /// Overdue calls count as one more tenant, so they can neither starve nor take the node.
    pub(crate) overdue: AccountId,
    order: BTreeSet<(Standing, AccountId)>,
    /// No account counts as having used less, so none can save up while it is quiet.
    floor: Nanos,
}

#[derive(Debug, Default)]
struct Account {
    functions: usize,
    /// Core time.
    used: Nanos,
    claims: BTreeSet<Claim>,
    /// Its place in the order, which may lag behind `used`.
    filed: Option<Standing>,
}

impl Default for Turns {
    fn default() -> Self {
        let mut accounts = SlotMap::with_key();
        Self {
            overdue: accounts.insert(Account::default()),
            accounts,
            tenants: BTreeMap::new(),
            order: BTreeSet::new(),
            floor: 0,
        }
    }
}

impl Turns {
    pub(crate) fn add_function(&mut self, tenant: u64) -> AccountId {
        let open = || self.accounts.insert(Account::default());
        let id = *self.tenants.entry(tenant).or_insert_with(open);
        self.accounts[id].functions += 1;
        id
    }

    /// The function must have no claims.
    pub(crate) fn remove_function(&mut self, tenant: u64) {
        let id = self.tenants[&tenant];
        self.accounts[id].functions -= 1;
        if self.accounts[id].functions == 0 {
            self.tenants.remove(&tenant);
            self.accounts.remove(id);
        }
    }

    pub(crate) fn used(&self, account: AccountId) -> Nanos {
        self.accounts[account].used.max(self.floor)
    }

    pub(crate) fn charge(&mut self, account: AccountId, time: Nanos) {
        self.accounts[account].used = self.used(account).saturating_add(time);
    }

    pub(crate) fn standing(&self, account: AccountId, cost: Nanos) -> Standing {
        (self.used(account).saturating_add(cost.min(LEEWAY)), cost)
    }

    pub(crate) fn claim(
        &self,
        claimant: Claimant,
        account: AccountId,
        cost: Nanos,
        serial: u64,
    ) -> Claim {
        Claim {
            priority: if account == self.overdue { 0 } else { cost },
            serial,
            cost,
            claimant,
            account,
        }
    }

    pub(crate) fn replace(&mut self, old: Option<Claim>, new: Option<Claim>) {
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.accounts[old.account].claims.remove(&old);
            self.file(old.account);
        }
        if let Some(new) = new {
            self.accounts[new.account].claims.insert(new);
            self.file(new.account);
        }
    }

    pub(crate) fn first(&mut self) -> Option<Claim> {
        loop {
            let &(_, id) = self.order.first()?;
            if self.order.len() == 1 || !self.file(id) {
                self.floor = self.floor.max(self.used(id).saturating_sub(LEEWAY));
                return self.accounts[id].claims.first().copied();
            }
        }
    }

    /// Brings an account's place up to date, and says whether it moved.
    fn file(&mut self, id: AccountId) -> bool {
        let best = self.accounts[id].claims.first();
        let new = best.map(|claim| self.standing(id, claim.cost));
        let old = std::mem::replace(&mut self.accounts[id].filed, new);
        if old != new {
            old.map(|old| self.order.remove(&(old, id)));
            new.map(|new| self.order.insert((new, id)));
        }
        old != new
    }
}
