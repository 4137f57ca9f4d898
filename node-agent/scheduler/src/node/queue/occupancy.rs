//! How much of the queue each tenant holds, and which calls a full queue can best do without.
//!
//! Each revision offers one candidate. A call that comes or goes only marks its revision as
//! changed, and the order is brought up to date when the queue is full.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use super::Call;
use crate::adaptive::turns::TenantId;
use crate::collections::changed::Changed;
use crate::{CallId, RevisionId};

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
    pub(crate) call: CallId,
    /// A call that moves to another revision is briefly offered by both.
    pub(crate) revision: RevisionId,
}

#[derive(Debug, Default)]
pub(crate) struct Occupancy {
    tenants: SecondaryMap<TenantId, [Holding; 2]>,
    revisions: SecondaryMap<RevisionId, Offer>,
    /// The tenants by how much they hold, each with its first candidate.
    order: [BTreeSet<(u128, Candidate)>; 2],
    changed: Changed,
}

/// One tenant's part of one `Resource`.
#[derive(Debug, Default)]
struct Holding {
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

    pub(super) fn tenant(&self, revision: RevisionId) -> TenantId {
        self.revisions[revision].tenant
    }

    pub(super) fn join(&mut self, call: &Call) {
        self.resize(call, |size, taken| size + taken);
    }

    pub(super) fn leave(&mut self, call: &Call) {
        self.resize(call, |size, taken| size - taken);
    }

    pub(crate) fn size(&self, tenant: TenantId, room: Resource) -> u128 {
        self.tenants[tenant][room as usize].size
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
        for (room, holding) in self.tenants[offer.tenant].iter_mut().enumerate() {
            if let Some(old) = &old[room] {
                holding.candidates.remove(old);
            }
            holding.candidates.extend(new[room]);
            let filed = holding.candidates.last().map(|&it| (holding.size, it));
            if let Some(old) = std::mem::replace(&mut holding.filed, filed) {
                self.order[room].remove(&old);
            }
            self.order[room].extend(filed);
        }
    }

    /// The first candidate of this tenant, or else of the one that holds the most.
    pub(crate) fn costliest(&self, tenant: Option<TenantId>, room: Resource) -> Option<CallId> {
        let filed = match tenant {
            Some(tenant) => self.tenants[tenant][room as usize].filed.as_ref(),
            None => self.order[room as usize].last(),
        };
        filed.map(|(_, candidate)| candidate.call)
    }

    fn resize(&mut self, call: &Call, change: impl Fn(u128, u128) -> u128) {
        let occupancy = &mut self.tenants[self.revisions[call.revision].tenant];
        for (holding, room) in occupancy.iter_mut().zip(Resource::ALL) {
            holding.size = change(holding.size, room.taken_by(call));
        }
        self.touch(call.revision);
    }
}
