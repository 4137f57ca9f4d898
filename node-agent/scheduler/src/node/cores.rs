//! Who may use which core.

use slotmap::SlotMap;

use crate::collections::list::{Links, List};
use crate::{Placement, SandboxId};

slotmap::new_key_type! { pub(crate) struct CoreId; }

/// The right to use the CPU, held while a call runs or a sandbox starts for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    Core(CoreId),
    /// The core of the call that waits for this one. Between them they have one core.
    Lent(CoreId),
    Shared,
    /// On or beside the seat of the core with this index. `Adaptive` keeps the books for these.
    Seat(usize),
}

impl Grant {
    fn core(self) -> Option<CoreId> {
        match self {
            Self::Core(id) | Self::Lent(id) => Some(id),
            _ => None,
        }
    }

    pub(crate) fn seat(self) -> Option<usize> {
        match self {
            Self::Seat(index) => Some(index),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cores {
    cores: SlotMap<CoreId, Core>,
    /// How many cores are handed out. Those with a higher index are retired once released.
    count: usize,
    pins: bool,
    /// Vacant cores first, then those whose resident has been idle the longest.
    free: List<CoreId>,
    links: Links<CoreId>,
    shared_lanes: usize,
}

#[derive(Debug)]
struct Core {
    index: usize,
    /// How many grants are on it.
    holders: usize,
    /// The idle sandbox that is still unfrozen here.
    resident: Option<SandboxId>,
}

impl Cores {
    /// No core may have a resident.
    pub(crate) fn configure(&mut self, count: usize, pins: bool) {
        (self.count, self.pins) = (count, pins);
        for index in self.cores.len()..count {
            self.cores.insert(Core {
                index,
                holders: 0,
                resident: None,
            });
        }
        self.free = List::default();
        for (id, core) in &self.cores {
            if core.index < count && core.holders == 0 {
                self.free.push_back(&mut self.links, id);
            }
        }
    }

    /// Calls left over from `Shared` count against the cores until they end.
    pub(crate) fn has_room(&self) -> bool {
        !self.pins || self.free.len() > self.shared_lanes
    }

    /// Takes a grant, given that there is room, and names the resident that was on it.
    ///
    /// `last` is where `sandbox` last ran. Going back there saves pinning it again, which is
    /// worth less than not having to freeze another.
    pub(crate) fn acquire(
        &mut self,
        sandbox: SandboxId,
        last: Option<Grant>,
    ) -> (Grant, Option<SandboxId>) {
        let Some(first) = self.free.front().filter(|_| self.pins) else {
            self.shared_lanes += 1;
            return (Grant::Shared, None);
        };
        let suits = |core: &Core| {
            core.index < self.count
                && core.holders == 0
                && core.resident.is_none_or(|it| it == sandbox)
        };
        let id = match last.and_then(Grant::core) {
            Some(id) if suits(&self.cores[id]) => id,
            _ => first,
        };
        self.free.remove(&mut self.links, id);
        let core = &mut self.cores[id];
        core.holders = 1;
        (Grant::Core(id), core.resident.take())
    }

    /// Takes a second grant where the held `grant` is.
    pub(crate) fn borrow(&mut self, grant: Grant) -> Grant {
        let Some(id) = grant.core() else {
            self.shared_lanes += 1;
            return Grant::Shared;
        };
        self.cores[id].holders += 1;
        Grant::Lent(id)
    }

    /// Takes the free core with this index if there is one, or else a shared grant.
    pub(crate) fn hold(&mut self, index: Option<usize>) -> Grant {
        let is_wanted = |&id: &CoreId| self.pins && Some(self.cores[id].index) == index;
        let Some(id) = self.free.iter(&self.links).find(is_wanted) else {
            self.shared_lanes += 1;
            return Grant::Shared;
        };
        self.free.remove(&mut self.links, id);
        self.cores[id].holders = 1;
        Grant::Core(id)
    }

    /// Gives a grant back, and says whether `resident` may stay unfrozen on it.
    pub(crate) fn release(&mut self, grant: Grant, resident: Option<SandboxId>) -> bool {
        let Some(id) = grant.core() else {
            self.shared_lanes -= 1;
            return !self.pins;
        };
        let core = &mut self.cores[id];
        core.holders -= 1;
        if core.holders > 0 || core.index >= self.count {
            return false;
        }
        core.resident = resident.filter(|_| self.pins);
        match core.resident {
            Some(_) => self.free.push_back(&mut self.links, id),
            None => self.free.push_front(&mut self.links, id),
        }
        true
    }

    /// Notes that `sandbox`, which last ran on `grant`, is frozen or stopped.
    pub(crate) fn vacate(&mut self, sandbox: SandboxId, grant: Option<Grant>) {
        if let Some(id) = grant.and_then(Grant::core)
            && self.cores[id]
                .resident
                .take_if(|it| *it == sandbox)
                .is_some()
        {
            self.free.remove(&mut self.links, id);
            self.free.push_front(&mut self.links, id);
        }
    }

    pub(crate) fn placement(&self, grant: Option<Grant>) -> Placement {
        match grant {
            Some(Grant::Core(id) | Grant::Lent(id)) if self.cores[id].index < self.count => {
                Placement::Core(self.cores[id].index)
            }
            Some(Grant::Seat(index)) if index < self.count => Placement::Core(index),
            _ => Placement::Shared,
        }
    }
}
