//! Who is on which core. Each has one seat, for a call that needs the CPU, and lends room beside it
//! to calls that mostly wait.

use super::turns::TenantId;
use crate::estimates::share::Share;
use crate::{Nanos, SandboxId};

/// What a core's guests may add up to. The rest keeps the seat worth having.
const LENDABLE: Share = 0.8;
/// Shares are summed as integers, so that taking one back leaves no remainder.
const WHOLE: u64 = 1 << 20;
/// Guests make one rival for each such part of a core that they use, so sleepers make none.
const RIVAL: Share = 0.1;
/// Guests that may not be paused cannot be sent away if they turn to computing, so a core has few.
const MOST_LODGERS: u32 = 4;

#[derive(Debug, Default)]
pub(crate) struct Seats {
    pub(crate) cores: Vec<Core>,
    /// How many of them have an owner.
    taken: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Core {
    pub(crate) owner: Option<SandboxId>,
    /// When the owner is due for review.
    pub(crate) due: Nanos,
    /// The idle sandbox that is still unfrozen here.
    pub(crate) resident: Option<SandboxId>,
    /// How many of its guests may not be paused.
    pub(crate) lodgers: u32,
    /// How many slow starts run beside the seat.
    pub(crate) backdrop: u32,
    guests: u32,
    lent: u64,
    /// How many unfrozen jobs each tenant has here, if any.
    tenants: Vec<(TenantId, u32)>,
}

/// The cores that a tenant may use: all, or those that it is on if it may be on no more.
#[derive(Debug, Default)]
pub(crate) struct Reach(Option<Vec<usize>>);

impl Reach {
    pub(crate) fn is_confined(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn contains(&self, core: usize) -> bool {
        self.0.as_ref().is_none_or(|cores| cores.contains(&core))
    }
}

impl Seats {
    /// One of the tenant's jobs may be `leaving` a core, and does not count there.
    pub(crate) fn reach(&self, tenant: TenantId, most: usize, leaving: Option<usize>) -> Reach {
        let is_on = |&it: &usize| self.cores[it].jobs_of(tenant) > u32::from(Some(it) == leaving);
        let cores: Vec<_> = (0..self.cores.len()).filter(is_on).take(most).collect();
        Reach((cores.len() == most).then_some(cores))
    }

    /// The core with the least to do. Among like ones it saves a freeze, and then pinning
    /// `sandbox` anew, which was `last` on another.
    pub(crate) fn quietest(
        &self,
        sandbox: Option<SandboxId>,
        last: Option<usize>,
        reach: &Reach,
    ) -> usize {
        let bother =
            |index, core: &Core| core.bother(sandbox) << 1 | u64::from(Some(index) != last);
        // A free seat beats any that is taken, and on a busy node few are free.
        let wants_free = self.has_free() && !reach.is_confined();
        let mut best = (u64::MAX, 0);
        for (index, core) in self.cores.iter().enumerate() {
            if !(wants_free && core.owner.is_some()) && reach.contains(index) {
                best = best.min((bother(index, core), index));
            }
        }
        best.1
    }

    /// The quietest core that admits such a guest.
    pub(crate) fn lender(&self, pausable: bool, reach: &Reach) -> Option<usize> {
        let cores = self.cores.iter().enumerate();
        let open = cores.filter(|(index, core)| core.admits(pausable) && reach.contains(*index));
        Some(open.min_by_key(|(_, core)| core.bother(None))?.0)
    }

    /// What that core can still lend.
    pub(crate) fn room(&self, pausable: bool, reach: &Reach) -> Share {
        let lender = self.lender(pausable, reach);
        lender.map_or(-1.0, |index| self.cores[index].room())
    }

    /// Whether every core has let in more unpausable guests than it would, as they have children.
    pub(crate) fn is_overrun_by_lodgers(&self) -> bool {
        self.cores.iter().all(|core| core.lodgers > MOST_LODGERS)
    }

    pub(crate) fn has_free(&self) -> bool {
        self.taken < self.cores.len()
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken
    }

    pub(crate) fn set_owner(&mut self, core: usize, owner: Option<SandboxId>) {
        let old = std::mem::replace(&mut self.cores[core].owner, owner);
        self.taken = self.taken + usize::from(owner.is_some()) - usize::from(old.is_some());
    }

    /// Notes that an idle sandbox is no longer unfrozen on `core`.
    pub(crate) fn vacate(&mut self, sandbox: SandboxId, core: usize) {
        if let Some(core) = self.cores.get_mut(core) {
            core.resident.take_if(|it| *it == sandbox);
        }
    }
}

impl Core {
    pub(crate) fn room(&self) -> Share {
        LENDABLE - self.lent()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.owner.is_none() && self.guests == 0
    }

    pub(crate) fn admits(&self, pausable: bool) -> bool {
        pausable || self.lodgers < MOST_LODGERS
    }

    /// Whether a call that needs a whole core runs beside the seat.
    pub(crate) fn is_doubled(&self) -> bool {
        self.lent >= WHOLE
    }

    pub(crate) fn enter(&mut self, tenant: TenantId) {
        match self.tenants.iter_mut().find(|it| it.0 == tenant) {
            Some((_, jobs)) => *jobs += 1,
            None => self.tenants.push((tenant, 1)),
        }
    }

    pub(crate) fn leave(&mut self, tenant: TenantId) {
        self.tenants.retain_mut(|(owner, jobs)| {
            *jobs -= u32::from(*owner == tenant);
            *jobs > 0
        });
    }

    fn jobs_of(&self, tenant: TenantId) -> u32 {
        let found = self.tenants.iter().find(|it| it.0 == tenant);
        found.map_or(0, |it| it.1)
    }

    pub(crate) fn lend(&mut self, share: Share) {
        self.guests += 1;
        self.lent += units(share);
    }

    pub(crate) fn take_back(&mut self, share: Share) {
        self.guests -= 1;
        self.lent -= units(share);
    }

    /// How many may compete for the CPU with the owner, or with the guest that has `borrowed`.
    pub(crate) fn contenders(&self, borrowed: Option<Share>) -> f32 {
        let guests = self.guests - u32::from(borrowed.is_some());
        let lent = (self.lent() - borrowed.unwrap_or(0.0)).max(0.0);
        let owner = borrowed.is_some() && self.owner.is_some();
        (guests as f32).min(lent / RIVAL) + f32::from(owner) + self.backdrop as f32
    }

    fn bother(&self, sandbox: Option<SandboxId>) -> u64 {
        let must_freeze = self.resident.is_some() && self.resident != sandbox;
        let load = self.lent + u64::from(self.backdrop) * WHOLE;
        let load = u64::from(self.owner.is_some()) << 32 | (load / (WHOLE / 16));
        load << 1 | u64::from(must_freeze)
    }

    fn lent(&self) -> Share {
        self.lent as Share / WHOLE as Share
    }
}

fn units(share: Share) -> u64 {
    (share * WHOLE as Share) as u64
}
