//! Who may use which core.

use slotmap::SlotMap;

use crate::list::{Links, List};
use crate::{Placement, SandboxId};

slotmap::new_key_type! { pub(crate) struct CoreId; }

/// The right to use the CPU, held while a call runs or a sandbox starts for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Core(CoreId),
    /// The core of the call that waits for this one. Between them they have one core.
    Lent(CoreId),
    Shared,
    /// On or beside the seat of the core with this index. `Adaptive` keeps the books for these.
    Seat(usize),
}

impl Lane {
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
    /// How many lanes are on it.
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

    /// Takes a lane, given that there is room, and names the resident that was on it.
    ///
    /// `last` is where `sandbox` last ran. Going back there saves pinning it again, which is
    /// worth less than not having to freeze another.
    pub(crate) fn acquire(
        &mut self,
        sandbox: SandboxId,
        last: Option<Lane>,
    ) -> (Lane, Option<SandboxId>) {
        let Some(first) = self.free.front().filter(|_| self.pins) else {
            self.shared_lanes += 1;
            return (Lane::Shared, None);
        };
        let suits = |core: &Core| {
            core.index < self.count
                && core.holders == 0
                && core.resident.is_none_or(|it| it == sandbox)
        };
        let id = match last.and_then(Lane::core) {
            Some(id) if suits(&self.cores[id]) => id,
            _ => first,
        };
        self.free.remove(&mut self.links, id);
        let core = &mut self.cores[id];
        core.holders = 1;
        (Lane::Core(id), core.resident.take())
    }

    /// Takes a second lane where the held `lane` is.
    pub(crate) fn borrow(&mut self, lane: Lane) -> Lane {
        let Some(id) = lane.core() else {
            self.shared_lanes += 1;
            return Lane::Shared;
        };
        self.cores[id].holders += 1;
        Lane::Lent(id)
    }

    /// Takes the free core with this index if there is one, or else a shared lane.
    pub(crate) fn hold(&mut self, index: Option<usize>) -> Lane {
        let is_wanted = |&id: &CoreId| self.pins && Some(self.cores[id].index) == index;
        let Some(id) = self.free.iter(&self.links).find(is_wanted) else {
            self.shared_lanes += 1;
            return Lane::Shared;
        };
        self.free.remove(&mut self.links, id);
        self.cores[id].holders = 1;
        Lane::Core(id)
    }

    /// Gives a lane back, and says whether `resident` may stay unfrozen on it.
    pub(crate) fn release(&mut self, lane: Lane, resident: Option<SandboxId>) -> bool {
        let Some(id) = lane.core() else {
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

    /// Notes that `sandbox`, which last ran on `lane`, is frozen or stopped.
    pub(crate) fn vacate(&mut self, sandbox: SandboxId, lane: Option<Lane>) {
        if let Some(id) = lane.and_then(Lane::core)
            && self.cores[id]
                .resident
                .take_if(|it| *it == sandbox)
                .is_some()
        {
            self.free.remove(&mut self.links, id);
            self.free.push_front(&mut self.links, id);
        }
    }

    pub(crate) fn placement(&self, lane: Option<Lane>) -> Placement {
        match lane {
            Some(Lane::Core(id) | Lane::Lent(id)) if self.cores[id].index < self.count => {
                Placement::Core(self.cores[id].index)
            }
            Some(Lane::Seat(index)) if index < self.count => Placement::Core(index),
            _ => Placement::Shared,
        }
    }
}
