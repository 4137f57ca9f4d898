//! The ledger of cores: who runs on each, and which idle sandbox is still unfrozen there.
//!
//! A core has at most one owner, and any number of co-runners beside it.

use crate::collections::list::{Links, List};
use crate::estimates::share::Share;
use crate::{Placement, SandboxId, TenantId};

/// Shares are summed as integers, so that taking one back leaves no remainder.
const WHOLE: u64 = 1 << 20;

/// The right to use the CPU, held while a call runs or a sandbox starts for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    /// It owns this core to its end. From `acquire`, until `release`.
    Exclusive(usize),
    /// It runs on the core of the call that waits for it. From `borrow`, until `release`.
    Borrowed(usize),
    /// It runs wherever the kernel puts it. From either, until `release`.
    Unpinned,
    /// It is pinned here, but runs only while its policy has a `Booking` for it.
    Preemptible(usize),
}

/// What an unfrozen sandbox with a preemptible grant counts for on its core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Booking {
    Owner(SandboxId),
    CoRunner(Share),
    /// A co-runner that could not be paused if it turned to computing.
    Unpausable(Share),
    /// A co-runner that keeps no call off the core.
    SlowStart,
}

#[derive(Debug, Default)]
pub(crate) struct Cores {
    cores: Vec<Core>,
    /// How many are handed out. Those with a higher index are retired once released.
    count: usize,
    pins: bool,
    /// How many have an owner.
    owned: usize,
    /// How many grants are unpinned.
    unpinned: usize,
    /// The cores that `acquire` may take: first those with no idle sandbox, then those whose
    /// sandbox has been idle the longest.
    free: List<usize>,
    links: Links<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Core {
    owner: Option<SandboxId>,
    /// The idle sandbox that is still unfrozen here.
    thawed: Option<SandboxId>,
    co_runners: u32,
    /// What their shares add up to.
    load: u64,
    unpausable: u32,
    slow_starts: u32,
    /// How many bookings each tenant has here, if any.
    tenants: Vec<(TenantId, u32)>,
}

impl Booking {
    /// `None` for an owner.
    pub(crate) fn share(self) -> Option<Share> {
        match self {
            Self::Owner(_) => None,
            Self::CoRunner(share) | Self::Unpausable(share) => Some(share),
            Self::SlowStart => Some(0.0),
        }
    }
}

impl Cores {
    /// Every idle sandbox must be frozen.
    pub(crate) fn configure(&mut self, count: usize, pins: bool) {
        (self.count, self.pins) = (count, pins);
        let len = self.cores.len().max(count).max(1);
        self.cores.resize_with(len, Core::default);
        self.free = List::default();
        for index in (0..count).filter(|&it| self.cores[it].is_idle()) {
            self.free.push_back(&mut self.links, index);
        }
    }

    /// Forgets the retired cores, on which nothing may run. One core always stays.
    pub(crate) fn drop_retired(&mut self) {
        self.cores.truncate(self.count.max(1));
    }

    pub(crate) fn all(&self) -> &[Core] {
        &self.cores
    }

    pub(crate) fn owned(&self) -> usize {
        self.owned
    }

    pub(crate) fn has_unowned(&self) -> bool {
        self.owned < self.cores.len()
    }

    pub(crate) fn placement(&self, grant: Option<Grant>) -> Placement {
        match grant {
            Some(Grant::Exclusive(core) | Grant::Borrowed(core) | Grant::Preemptible(core))
                if core < self.count =>
            {
                Placement::Core(core)
            }
            _ => Placement::Shared,
        }
    }

    /// Calls that were left unpinned by another strategy count against the cores until they end.
    pub(crate) fn can_acquire(&self) -> bool {
        !self.pins || self.free.len() > self.unpinned
    }

    /// Takes a grant, given `can_acquire`, and names the idle sandbox that was unfrozen there.
    ///
    /// `last` is where `sandbox` last ran. Going back there saves pinning it again, which is
    /// worth less than not having to freeze another.
    pub(crate) fn acquire(
        &mut self,
        sandbox: SandboxId,
        last: Option<Grant>,
    ) -> (Grant, Option<SandboxId>) {
        let Some(first) = self.free.front().filter(|_| self.pins) else {
            return (self.hold(sandbox, None), None);
        };
        let suits = |core: &Core| core.is_idle() && core.thawed.is_none_or(|it| it == sandbox);
        let index = match last {
            Some(Grant::Exclusive(core) | Grant::Borrowed(core))
                if core < self.count && suits(&self.cores[core]) =>
            {
                core
            }
            _ => first,
        };
        self.free.remove(&mut self.links, index);
        (
            self.hold(sandbox, Some(index)),
            self.cores[index].thawed.take(),
        )
    }

    /// Takes an exclusive grant on an idle core, or else an unpinned one. `configure` must follow.
    pub(crate) fn hold(&mut self, sandbox: SandboxId, core: Option<usize>) -> Grant {
        let Some(index) = core else {
            self.unpinned += 1;
            return Grant::Unpinned;
        };
        self.set_owner(index, Some(sandbox));
        Grant::Exclusive(index)
    }

    /// Takes a second grant where the held `grant` is.
    pub(crate) fn borrow(&mut self, grant: Grant) -> Grant {
        let (Grant::Exclusive(index) | Grant::Borrowed(index)) = grant else {
            self.unpinned += 1;
            return Grant::Unpinned;
        };
        self.cores[index].co_runners += 1;
        Grant::Borrowed(index)
    }

    /// Gives a grant back, and says whether its sandbox, if `idle`, may stay unfrozen.
    pub(crate) fn release(&mut self, grant: Grant, idle: Option<SandboxId>) -> bool {
        let index = match grant {
            Grant::Exclusive(index) => {
                self.set_owner(index, None);
                index
            }
            Grant::Borrowed(index) => {
                self.cores[index].co_runners -= 1;
                index
            }
            Grant::Unpinned => {
                self.unpinned -= 1;
                return !self.pins;
            }
            Grant::Preemptible(_) => return false,
        };
        let core = &mut self.cores[index];
        if !core.is_idle() || index >= self.count {
            return false;
        }
        core.thawed = idle.filter(|_| self.pins);
        match core.thawed {
            Some(_) => self.free.push_back(&mut self.links, index),
            None => self.free.push_front(&mut self.links, index),
        }
        true
    }

    /// An owner needs a core that has none.
    pub(crate) fn book(&mut self, index: usize, tenant: TenantId, booking: Booking) {
        let core = &mut self.cores[index];
        match core.tenants.iter_mut().find(|it| it.0 == tenant) {
            Some((_, bookings)) => *bookings += 1,
            None => core.tenants.push((tenant, 1)),
        }
        match booking {
            Booking::Owner(sandbox) => return self.set_owner(index, Some(sandbox)),
            Booking::CoRunner(_) => {}
            Booking::Unpausable(_) => core.unpausable += 1,
            Booking::SlowStart => core.slow_starts += 1,
        }
        core.co_runners += 1;
        core.load += units(booking);
    }

    pub(crate) fn unbook(&mut self, index: usize, tenant: TenantId, booking: Booking) {
        let core = &mut self.cores[index];
        core.tenants.retain_mut(|(holder, bookings)| {
            *bookings -= u32::from(*holder == tenant);
            *bookings > 0
        });
        match booking {
            Booking::Owner(_) => return self.set_owner(index, None),
            Booking::CoRunner(_) => {}
            Booking::Unpausable(_) => core.unpausable -= 1,
            Booking::SlowStart => core.slow_starts -= 1,
        }
        core.co_runners -= 1;
        core.load -= units(booking);
    }

    /// Lets a sandbox whose booking has ended stay unfrozen, and names the one that must make way.
    pub(crate) fn keep_thawed(&mut self, index: usize, sandbox: SandboxId) -> Option<SandboxId> {
        self.cores[index].thawed.replace(sandbox)
    }

    /// Notes that an idle sandbox is not unfrozen any more where it `last` ran.
    pub(crate) fn vacate(&mut self, sandbox: SandboxId, last: Option<Grant>) {
        let (index, is_listed) = match last {
            Some(Grant::Exclusive(index) | Grant::Borrowed(index)) => (index, true),
            Some(Grant::Preemptible(index)) => (index, false),
            Some(Grant::Unpinned) | None => return,
        };
        if let Some(core) = self.cores.get_mut(index)
            && core.thawed.take_if(|it| *it == sandbox).is_some()
            && is_listed
        {
            self.free.remove(&mut self.links, index);
            self.free.push_front(&mut self.links, index);
        }
    }

    fn set_owner(&mut self, index: usize, owner: Option<SandboxId>) {
        let old = std::mem::replace(&mut self.cores[index].owner, owner);
        self.owned = self.owned + usize::from(owner.is_some()) - usize::from(old.is_some());
    }
}

impl std::ops::Index<usize> for Cores {
    type Output = Core;

    fn index(&self, index: usize) -> &Core {
        &self.cores[index]
    }
}

impl Core {
    pub(crate) fn owner(&self) -> Option<SandboxId> {
        self.owner
    }

    pub(crate) fn thawed(&self) -> Option<SandboxId> {
        self.thawed
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.owner.is_none() && self.co_runners == 0
    }

    pub(crate) fn co_runners(&self) -> u32 {
        self.co_runners
    }

    pub(crate) fn unpausable(&self) -> u32 {
        self.unpausable
    }

    pub(crate) fn slow_starts(&self) -> u32 {
        self.slow_starts
    }

    /// What the co-runners' shares add up to.
    pub(crate) fn load(&self) -> Share {
        self.load as Share / WHOLE as Share
    }

    /// The same in sixteenths of a core, where a slow start counts as a whole one.
    pub(crate) fn coarse_load(&self) -> u64 {
        (self.load + u64::from(self.slow_starts) * WHOLE) / (WHOLE / 16)
    }

    pub(crate) fn bookings_of(&self, tenant: TenantId) -> u32 {
        let found = self.tenants.iter().find(|it| it.0 == tenant);
        found.map_or(0, |it| it.1)
    }
}

fn units(booking: Booking) -> u64 {
    (booking.share().unwrap_or(0.0) * WHOLE as Share) as u64
}
