//! The queued calls, by class and by tenant.
//!
//! A class's calls wait in one line and share one estimate, so what is learned from a call ranks
//! all the rest anew at no cost.

use slotmap::SecondaryMap;

use super::profile::{Estimate, Profile};
use super::share::Share;
use super::turns::TenantId;
use crate::list::{Links, List};
use crate::queue::{Call, Stage};
use crate::{CallId, FunctionId, Refusal};

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    functions: SecondaryMap<FunctionId, Entry>,
    class_links: Links<CallId>,
    holdings: SecondaryMap<TenantId, Holding>,
    holding_links: Links<CallId>,
    /// The tenants last seen to hold the most calls, and the most bytes.
    fullest: [TenantId; 2],
    changed: Vec<FunctionId>,
}

#[derive(Debug)]
struct Entry {
    tenant: TenantId,
    profile: Profile,
    /// How many of the calls in its lines are overdue.
    overdue: usize,
    changed: bool,
}

/// A tenant's part of the queue.
#[derive(Debug, Default)]
struct Holding {
    calls: List<CallId>,
    bytes: u128,
}

impl Backlog {
    pub(crate) fn add_function(&mut self, function: FunctionId, tenant: TenantId) {
        let entry = Entry {
            tenant,
            profile: Profile::default(),
            overdue: 0,
            changed: false,
        };
        self.functions.insert(function, entry);
        if !self.holdings.contains_key(tenant) {
            self.holdings.insert(tenant, Holding::default());
        }
    }

    pub(crate) fn remove_function(&mut self, function: FunctionId) {
        self.functions.remove(function);
        self.changed.retain(|&it| it != function);
    }

    pub(crate) fn profile(&mut self, function: FunctionId) -> &mut Profile {
        &mut self.functions[function].profile
    }

    pub(crate) fn known(&self, function: FunctionId) -> &Profile {
        &self.functions[function].profile
    }

    /// Neither function may have calls in line.
    pub(crate) fn inherit(&mut self, old: FunctionId, new: FunctionId) {
        *self.profile(new) = std::mem::take(self.profile(old));
    }

    pub(crate) fn join(&mut self, id: CallId, call: &mut Call) {
        let Entry {
            tenant,
            profile,
            overdue,
            ..
        } = &mut self.functions[call.function];
        if call.stage == Stage::Ranked {
            *overdue += usize::from(call.is_overdue);
            call.class = profile.classify(call.kind);
            (profile.classes[call.class].line).push_back(&mut self.class_links, id);
        }
        let holding = &mut self.holdings[*tenant];
        holding.calls.push_back(&mut self.holding_links, id);
        holding.bytes += u128::from(call.bytes);
        for (limit, fullest) in self.fullest.iter_mut().enumerate() {
            let size = |tenant| self.holdings.get(tenant).map(|it| it.size(limit));
            if fullest != tenant && size(*tenant) > size(*fullest) {
                *fullest = *tenant;
            }
        }
        self.touch(call.function);
    }

    pub(crate) fn leave(&mut self, id: CallId, call: &Call) {
        let entry = &mut self.functions[call.function];
        if call.stage == Stage::Ranked {
            entry.overdue -= usize::from(call.is_overdue);
            (entry.profile.classes[call.class].line).remove(&mut self.class_links, id);
        }
        let holding = &mut self.holdings[entry.tenant];
        holding.calls.remove(&mut self.holding_links, id);
        holding.bytes -= u128::from(call.bytes);
        self.touch(call.function);
    }

    /// One of the calls in the function's lines has just become overdue.
    pub(crate) fn add_overdue(&mut self, function: FunctionId) {
        self.functions[function].overdue += 1;
        self.touch(function);
    }

    pub(crate) fn has_overdue(&self, function: FunctionId) -> bool {
        self.functions[function].overdue > 0
    }

    /// The first call of the function's cheapest class.
    pub(crate) fn best(
        &self,
        function: FunctionId,
        room: impl Fn() -> Share,
    ) -> Option<(CallId, Estimate)> {
        let profile = &self.functions[function].profile;
        let heads = profile.classes.iter();
        heads
            .filter_map(|class| Some((class.line.front()?, profile.estimate(class))))
            .min_by_key(|(_, estimate)| estimate.cost(&room))
    }

    /// The newest call of the tenant that holds the most of what has run out, if that is more
    /// than the tenant of `function` holds.
    pub(crate) fn surplus(&self, refusal: Refusal, function: FunctionId) -> Option<CallId> {
        let limit = usize::from(refusal == Refusal::QueueBytes);
        let own = &self.holdings[self.functions[function].tenant];
        let fullest = self.holdings.get(self.fullest[limit])?;
        (fullest.calls.back()).filter(|_| fullest.size(limit) > own.size(limit))
    }

    /// Notes that the function's claim to a core may have changed.
    pub(crate) fn touch(&mut self, function: FunctionId) {
        if !std::mem::replace(&mut self.functions[function].changed, true) {
            self.changed.push(function);
        }
    }

    pub(crate) fn pop_changed(&mut self) -> Option<FunctionId> {
        let function = self.changed.pop()?;
        self.functions[function].changed = false;
        Some(function)
    }
}

impl Holding {
    fn size(&self, limit: usize) -> u128 {
        [self.calls.len() as u128, self.bytes][limit]
    }
}
