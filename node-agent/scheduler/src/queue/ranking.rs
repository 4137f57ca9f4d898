//! The order of the queue under every strategy but `Adaptive`.
//!
//! A call whose tenant is at a limit steps aside, and the tenant's later calls line up behind it.
//! The first of them comes back whenever the tenant may have gained room. A function at a
//! limit of its own has its calls held in the same way.

use std::collections::{BTreeMap, BTreeSet};

use super::call::Rank;
use crate::adaptive::turns::TenantId;
use crate::{CallId, FunctionId};

#[derive(Debug, Default)]
pub(super) struct Ranking {
    order: BTreeMap<Rank, CallId>,
    aside: BTreeMap<(TenantId, Rank), CallId>,
    held: BTreeMap<(FunctionId, Rank), CallId>,
    recalled: BTreeSet<TenantId>,
}

impl Ranking {
    pub(super) fn insert(&mut self, rank: Rank, call: CallId) {
        self.order.insert(rank, call);
    }

    pub(super) fn remove(&mut self, tenant: TenantId, function: FunctionId, rank: Rank) {
        if self.order.remove(&rank).is_none() {
            self.aside.remove(&(tenant, rank));
            self.held.remove(&(function, rank));
        }
        self.recall(tenant);
        self.release(function);
    }

    pub(super) fn hold(&mut self, tenant: TenantId, function: FunctionId, rank: Rank) {
        let call = self.order.remove(&rank);
        self.held.extend(call.map(|call| ((function, rank), call)));
        self.recall(tenant);
    }

    /// Brings back the first of the function's held calls. Its leaving brings back the next.
    pub(super) fn release(&mut self, function: FunctionId) {
        if let Some((&(owner, rank), &call)) = self.held.range((function, (0, 0))..).next()
            && owner == function
        {
            self.held.remove(&(function, rank));
            self.order.insert(rank, call);
        }
    }

    pub(super) fn first(&mut self) -> Option<CallId> {
        while let Some(tenant) = self.recalled.pop_first() {
            if let Some(rank) = self.first_aside(tenant) {
                let call = self.aside.remove(&(tenant, rank));
                self.order.extend(call.map(|call| (rank, call)));
            }
        }
        self.order.first_key_value().map(|(_, &call)| call)
    }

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
