//! The tenants on this node, and the core time that each has had.

use std::collections::BTreeMap;

use slotmap::SlotMap;

use crate::{Nanos, SECOND, TenantId};

/// How far an account may get ahead of another because its calls are shorter.
pub(crate) const LEEWAY: Nanos = 2 * SECOND;

/// What a limit applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Node,
    Tenant(TenantId),
}

/// A tenant's overdue calls split its share with its other calls, so that they can neither starve
/// nor take the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub(crate) tenant: TenantId,
    pub(crate) is_overdue: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Tenants {
    tenants: SlotMap<TenantId, Tenant>,
    ids: BTreeMap<u64, TenantId>,
    /// No tenant counts as having used less, so none can save up while it is quiet.
    floor: Nanos,
}

#[derive(Debug, Default)]
struct Tenant {
    number: u64,
    /// Its revisions, and its sandboxes that are stopping, whose memory still counts.
    references: usize,
    /// Core time.
    used: Nanos,
    /// How much more of it went to overdue calls than to the others, within `LEEWAY`.
    balance: i64,
}

impl Scope {
    pub(crate) fn contains(self, tenant: TenantId) -> bool {
        self == Self::Node || self == Self::Tenant(tenant)
    }
}

impl Account {
    pub(crate) fn both(tenant: TenantId) -> [Self; 2] {
        [false, true].map(|is_overdue| Self { tenant, is_overdue })
    }
}

impl Tenants {
    /// Finds or adds the tenant, and retains it.
    pub(super) fn add(&mut self, number: u64) -> TenantId {
        let record = || Tenant {
            number,
            ..Tenant::default()
        };
        let id = *(self.ids.entry(number)).or_insert_with(|| self.tenants.insert(record()));
        self.retain(id);
        id
    }

    pub(super) fn retain(&mut self, tenant: TenantId) {
        self.tenants[tenant].references += 1;
    }

    pub(super) fn release(&mut self, tenant: TenantId) {
        self.tenants[tenant].references -= 1;
        if self.tenants[tenant].references == 0 {
            self.ids.remove(&self.tenants[tenant].number);
            self.tenants.remove(tenant);
        }
    }

    pub(super) fn contains(&self, tenant: TenantId) -> bool {
        self.tenants.contains_key(tenant)
    }

    pub(super) fn count(&self) -> usize {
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

    /// The tenant is the next to be served, so any that are far behind it have not wanted more.
    pub(crate) fn note_first(&mut self, tenant: TenantId) {
        let used = self.tenants[tenant].used;
        self.floor = self.floor.max(used.saturating_sub(LEEWAY));
    }
}
