//! The ranked calls, lowest rank first.
//!
//! A call whose tenant is at a limit steps aside, and the tenant's later calls wait behind it.
//! The first of them comes back whenever the tenant may have gained room. A revision at a
//! limit of its own has its calls held in the same way.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CallKey, RevisionId, TenantId};

/// A priority, then a serial number, so that ties go to the earlier arrival.
pub(super) type Rank = (u64, u64);

#[derive(Debug, Default)]
pub(super) struct Ranking {
    order: BTreeMap<Rank, CallKey>,
    aside: BTreeMap<(TenantId, Rank), CallKey>,
    held: BTreeMap<(RevisionId, Rank), CallKey>,
    recalled: BTreeSet<TenantId>,
}

impl Ranking {
    pub(super) fn insert(&mut self, rank: Rank, call: CallKey) {
        self.order.insert(rank, call);
    }

    pub(super) fn remove(&mut self, tenant: TenantId, revision: RevisionId, rank: Rank) {
        if self.order.remove(&rank).is_none() {
            self.aside.remove(&(tenant, rank));
            self.held.remove(&(revision, rank));
        }
        self.recall(tenant);
        self.release(revision);
    }

    /// Lets all other revisions' calls pass the first, until `release`.
    pub(super) fn hold(&mut self, tenant: TenantId, revision: RevisionId, rank: Rank) {
        let call = self.order.remove(&rank);
        self.held.extend(call.map(|call| ((revision, rank), call)));
        self.recall(tenant);
    }

    /// Brings back the first of the revision's held calls. Its leaving brings back the next.
    pub(super) fn release(&mut self, revision: RevisionId) {
        if let Some((&(owner, rank), &call)) = self.held.range((revision, (0, 0))..).next()
            && owner == revision
        {
            self.held.remove(&(revision, rank));
            self.order.insert(rank, call);
        }
    }

    pub(super) fn first(&mut self) -> Option<CallKey> {
        while let Some(tenant) = self.recalled.pop_first() {
            if let Some(rank) = self.first_aside(tenant) {
                let call = self.aside.remove(&(tenant, rank));
                self.order.extend(call.map(|call| (rank, call)));
            }
        }
        self.order.first_key_value().map(|(_, &call)| call)
    }

    /// Lets other tenants' calls pass the first, until its tenant is recalled.
    pub(super) fn set_aside(&mut self, tenant: TenantId, rank: Rank) {
        let call = self.order.remove(&rank);
        self.aside.extend(call.map(|call| ((tenant, rank), call)));
    }

    pub(super) fn is_behind_aside(&self, tenant: TenantId, rank: Rank) -> bool {
        self.first_aside(tenant).is_some_and(|first| first < rank)
    }

    pub(super) fn recall(&mut self, tenant: TenantId) {
        if self.first_aside(tenant).is_some() {
            self.recalled.insert(tenant);
        }
    }

    fn first_aside(&self, tenant: TenantId) -> Option<Rank> {
        if self.aside.is_empty() {
            return None;
        }
        let (&(owner, rank), _) = self.aside.range((tenant, (0, 0))..).next()?;
        (owner == tenant).then_some(rank)
    }
}
