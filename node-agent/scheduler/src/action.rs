use std::time::Duration;

use crate::{CallKey, RevisionId, SandboxId};

/// What the driver must do, in the order given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Fetch the revision's image, holding no core, and answer with `handle_prepared`. It comes
    /// before the revision's first `Start`, and again after a failure to prepare.
    Prepare { revision: RevisionId },
    /// Answer with `handle_ready` or `handle_lost`, even if the revision is removed meanwhile.
    Start {
        sandbox: SandboxId,
        revision: RevisionId,
        placement: Placement,
    },
    /// Thaw and pin the sandbox, send it the call, and answer with `handle_finish` or
    /// `handle_unrun`.
    Run {
        call: CallKey,
        sandbox: SandboxId,
        placement: Placement,
        /// How long the call waited for this sandbox to start.
        cold_start: Option<Duration>,
    },
    /// Send the call to a sandbox that is running others, and answer as for `Run`.
    Join {
        call: CallKey,
        sandbox: SandboxId,
        cold_start: Option<Duration>,
    },
    /// Freeze an idle sandbox. It comes before the `Run` or `Start` that takes its core.
    Freeze { sandbox: SandboxId },
    /// Freeze a sandbox in the middle of its call, whose timeout stops counting.
    Pause { sandbox: SandboxId },
    /// Pin and thaw a sandbox in the middle of its call. If it is not paused, this moves it.
    Resume {
        sandbox: SandboxId,
        placement: Placement,
    },
    /// Answer soon with `handle_cpu`, unless the call has ended by then.
    Measure { sandbox: SandboxId },
    /// Answer with `handle_gone`. The sandbox's memory counts until then.
    Stop { sandbox: SandboxId },
    /// The call never started, and never will.
    Refuse { call: CallKey, refusal: Refusal },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// An index into the node's function cores.
    Core(usize),
    /// All of them, as the kernel sees fit.
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    QueueFull,
    QueueBytes,
    /// Its tenant holds as much of the queue as it may.
    QueueShare,
    QueueTimeout,
    /// One sandbox of the revision needs more than the whole memory pool, or than its tenant may hold.
    TooLarge,
    Removed,
    PrepareFailed(RevisionId),
    /// That start has just failed, or the revision still backs off after it.
    StartFailed(SandboxId),
    /// It and the calls that wait for it would not fit even on an empty node.
    ChainTooLarge(ChainLimit),
    /// All the room that it could have is held by calls that wait for others.
    ChainBlocked(ChainLimit),
}

/// What a chain of calls can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainLimit {
    MemoryPool,
    TenantMemory,
    MaxSandboxes,
}

impl ChainLimit {
    pub(crate) const ALL: [Self; 3] = [Self::MemoryPool, Self::TenantMemory, Self::MaxSandboxes];
}
