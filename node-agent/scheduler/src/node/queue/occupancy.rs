//! How much of the queue each tenant holds, and which calls a full queue can best do without.
//!
//! Each revision offers one candidate. A call that comes or goes only marks its revision as
//! changed, and the order is brought up to date when the queue is full.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use super::call::Call;
use crate::TenantId;
use crate::collections::changed::Changed;
use crate::node::tenants::Scope;
use crate::{CallKey, RevisionId};

/// What a queue can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Calls,
    Bytes,
}

/// The greatest is shed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    pub(crate) cost: u128,
    /// How many queued calls its revision has.
    pub(crate) queued_calls: usize,
    pub(crate) serial: u64,
    pub(crate) call: CallKey,
    /// A call that moves to another revision is briefly offered by both.
    pub(crate) revision: RevisionId,
}

#[derive(Debug, Default)]
pub(crate) struct Occupancy {
    tenants: SecondaryMap<TenantId, [Portion; 2]>,
    revisions: SecondaryMap<RevisionId, Offer>,
    /// The tenants by how much they hold, each with its first candidate.
    order: [BTreeSet<(u128, Candidate)>; 2],
    changed: Changed,
}

/// One tenant's part of one `Resource`.
#[derive(Debug, Default)]
struct Portion {
    size: u128,
    candidates: BTreeSet<Candidate>,
    filed: Option<(u128, Candidate)>,
}

#[derive(Debug, Default)]
struct Offer {
    tenant: TenantId,
    candidates: [Option<Candidate>; 2],
}

impl Resource {
    pub(crate) const ALL: [Self; 2] = [Self::Calls, Self::Bytes];

    pub(crate) fn taken_by(self, call: &Call) -> u128 {
        match self {
            Self::Calls => 1,
            Self::Bytes => call.bytes.into(),
        }
    }
}

impl Occupancy {
    pub(super) fn add_revision(&mut self, revision: RevisionId, tenant: TenantId) {
        let offer = Offer {
            tenant,
            ..Offer::default()
        };
        self.revisions.insert(revision, offer);
        self.changed.add_revision(revision);
        if !self.tenants.contains_key(tenant) {
            self.tenants.insert(tenant, Default::default());
        }
    }

    /// It must have no queued calls.
    pub(super) fn remove_revision(&mut self, revision: RevisionId) {
        self.offer(revision, [None; 2]);
        self.revisions.remove(revision);
        self.changed.remove_revision(revision);
    }

    pub(super) fn join(&mut self, call: &Call) {
        self.resize(call, |size, taken| size + taken);
    }

    pub(super) fn leave(&mut self, call: &Call) {
        self.resize(call, |size, taken| size - taken);
    }

    pub(crate) fn size(&self, tenant: TenantId, resource: Resource) -> u128 {
        self.tenants[tenant][resource as usize].size
    }

    /// Notes that the revision's candidates may have changed.
    pub(crate) fn touch(&mut self, revision: RevisionId) {
        self.changed.push(revision);
    }

    /// Answer with `offer`.
    pub(crate) fn pop_changed(&mut self) -> Option<RevisionId> {
        self.changed.pop()
    }

    /// Takes the revision's candidate for each `Resource`.
    pub(crate) fn offer(&mut self, revision: RevisionId, new: [Option<Candidate>; 2]) {
        let offer = &mut self.revisions[revision];
        let old = std::mem::replace(&mut offer.candidates, new);
        for (resource, portion) in self.tenants[offer.tenant].iter_mut().enumerate() {
            if let Some(old) = &old[resource] {
                portion.candidates.remove(old);
            }
            portion.candidates.extend(new[resource]);
            let filed = portion.candidates.last().map(|&it| (portion.size, it));
            if let Some(old) = std::mem::replace(&mut portion.filed, filed) {
                self.order[resource].remove(&old);
            }
            self.order[resource].extend(filed);
        }
    }

    /// The first candidate of one tenant, or on the whole node of the one that holds the most.
    pub(crate) fn costliest(&self, scope: Scope, resource: Resource) -> Option<CallKey> {
        let filed = match scope {
            Scope::Tenant(tenant) => self.tenants[tenant][resource as usize].filed.as_ref(),
            Scope::Node => self.order[resource as usize].last(),
        };
        filed.map(|(_, candidate)| candidate.call)
    }

    fn resize(&mut self, call: &Call, change: impl Fn(u128, u128) -> u128) {
        let portions = &mut self.tenants[self.revisions[call.revision].tenant];
        for (portion, resource) in portions.iter_mut().zip(Resource::ALL) {
            portion.size = change(portion.size, resource.taken_by(call));
        }
        self.touch(call.revision);
    }
}
