//! One sandbox, and how far it has got.

use crate::TenantId;
use crate::node::cores::Grant;
use crate::{Nanos, RevisionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// To be started as soon as others have given up its memory.
    Planned,
    Starting,
    Busy,
    /// Idle, but not yet frozen.
    Thawed,
    Frozen,
    Stopping,
}

#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) revision: RevisionId,
    pub(crate) tenant: TenantId,
    pub(crate) state: State,
    /// The grant that it holds, or last held if idle. A start that no call asked for has none.
    pub(crate) grant: Option<Grant>,
    pub(crate) idle_since: Nanos,
    /// Whether it may still be at work after a reply.
    pub(crate) is_working: bool,
    pub(crate) memory: u64,
    pub(crate) started: Nanos,
    pub(crate) name: u64,
    /// How many calls it has taken.
    pub(super) uses: u32,
}

impl Sandbox {
    pub(super) fn holds_grant(&self) -> bool {
        !matches!(self.grant, None | Some(Grant::Borrowed(_))) && !self.state.is_idle()
    }
}

impl State {
    pub(crate) fn is_idle(self) -> bool {
        matches!(self, Self::Thawed | Self::Frozen)
    }
}
