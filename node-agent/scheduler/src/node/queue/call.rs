//! One call, and how far it has got.

use crate::estimates::history::Arrival;
use crate::estimates::profile::Kind;
use crate::{CallKey, Nanos, RevisionId, SandboxId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Queued, and competing for a core.
    Ranked,
    /// Queued, but out of the way until its revision's image is there, or while it may start no
    /// sandbox.
    Parked,
    /// Its turn has come, and it takes the first sandbox of its revision to start or free up.
    Cold,
    Running(SandboxId),
}

impl Stage {
    /// Those short of running, the furthest first.
    pub(crate) const WAITING: [Self; 3] = [Self::Cold, Self::Parked, Self::Ranked];

    pub(crate) fn is_queued(self) -> bool {
        matches!(self, Self::Ranked | Self::Parked)
    }

    /// Which of its revision's lists holds the call.
    pub(super) fn list(self) -> Option<usize> {
        match self {
            Self::Ranked => Some(0),
            Self::Parked => Some(1),
            Self::Cold => Some(2),
            Self::Running(_) => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) revision: RevisionId,
    pub(crate) stage: Stage,
    pub(crate) arrival: Arrival,
    /// Counts arrivals, so that ties go to the earlier one.
    pub(crate) serial: u64,
    /// When it was queued, went cold or began to run.
    pub(crate) since: Nanos,
    pub(crate) bytes: u64,
    pub(crate) kind: Kind,
    /// Its class in its revision's profile, while a policy that goes by classes has it ranked.
    pub(crate) class: usize,
    /// Whether a policy has found it queued for too long.
    pub(crate) is_overdue: bool,
    /// How much of its wait does not make it overdue once it has begun.
    pub(crate) waived: Nanos,
    /// When its caller has said that it will leave.
    pub(crate) deadline: Option<Nanos>,
    /// Whether it runs on with no caller.
    pub(crate) is_abandoned: bool,

    /// The call that waits for it, which may have ended, and that one's serial number.
    pub(super) parent: Option<(CallKey, u64)>,
    /// How many calls it waits for.
    pub(crate) children: usize,
    /// The one of them that may use its core.
    pub(crate) core_borrower: Option<CallKey>,
    /// Whether it may begin without leaving room for calls of its own.
    pub(crate) needs_no_headroom: bool,
}

impl Call {
    pub(crate) fn parent(&self) -> Option<CallKey> {
        self.parent.map(|(parent, _)| parent)
    }

    /// Where a child is filed while it is queued.
    pub(super) fn child_key(&self) -> Option<(u64, u64)> {
        self.parent.map(|(_, parent)| (parent, self.serial))
    }
}
