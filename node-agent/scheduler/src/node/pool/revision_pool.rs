use super::sandbox::{Sandbox, State};
use crate::TenantId;
use crate::collections::list::{Links, List};
use crate::{Nanos, RevisionSpec, SandboxId};

/// One revision's sandboxes, leaving out those that are stopping.
#[derive(Debug)]
pub(crate) struct RevisionPool {
    pub(crate) spec: RevisionSpec,
    pub(crate) tenant: TenantId,
    /// How many there are, planned and busy ones included.
    pub(crate) live: usize,
    /// The same, with those that are stopping.
    pub(super) existing: usize,
    /// Planned or starting, with a grant. The revision's cold calls never outnumber these.
    pub(crate) cold_starts: List<SandboxId>,
    /// Planned or starting, with no grant.
    pub(crate) warm_ups: List<SandboxId>,
    /// How long its starts take.
    pub(crate) cold_start: Option<Nanos>,
    /// Whether a prewarm keeps its idle sandboxes from eviction.
    pub(crate) is_reserved: bool,
    busy: List<SandboxId>,
    thawed: List<SandboxId>,
    frozen: List<SandboxId>,
}

impl RevisionPool {
    pub(super) fn new(spec: RevisionSpec, tenant: TenantId) -> Self {
        Self {
            spec,
            tenant,
            live: 0,
            existing: 0,
            cold_starts: List::default(),
            warm_ups: List::default(),
            cold_start: None,
            is_reserved: false,
            busy: List::default(),
            thawed: List::default(),
            frozen: List::default(),
        }
    }

    pub(crate) fn starting(&self) -> usize {
        self.cold_starts.len() + self.warm_ups.len()
    }

    pub(crate) fn busy(&self) -> usize {
        self.busy.len()
    }

    /// Idle or busy.
    pub(crate) fn ready(&self) -> usize {
        self.live - self.starting()
    }

    /// The idle sandbox that is cheapest to run. Taking the latest lets the rest age out.
    pub(crate) fn warmest(&self) -> Option<SandboxId> {
        self.thawed.back().or(self.frozen.back())
    }

    pub(crate) fn oldest_and_newest_busy(&self) -> impl Iterator<Item = SandboxId> {
        self.busy.front().into_iter().chain(self.busy.back())
    }

    pub(crate) fn coldest(&self) -> Option<SandboxId> {
        self.frozen.front().or(self.thawed.front())
    }

    /// How many idle sandboxes could go without leaving fewer than `min_warm`.
    pub(crate) fn spare(&self) -> usize {
        let idle = if self.is_reserved { 0 } else { self.idle() };
        idle.min(self.live.saturating_sub(self.spec.min_warm))
    }

    pub(crate) fn idle_memory(&self) -> u128 {
        self.memory_of(self.idle())
    }

    pub(crate) fn idle(&self) -> usize {
        self.thawed.len() + self.frozen.len()
    }

    pub(super) fn spare_memory(&self) -> u128 {
        self.memory_of(self.spare())
    }

    pub(super) fn protected_memory(&self) -> u128 {
        self.memory_of(self.live.min(self.spec.min_warm))
    }

    pub(crate) fn memory_of(&self, sandboxes: usize) -> u128 {
        sandboxes as u128 * u128::from(self.spec.memory)
    }

    pub(super) fn unused(&self, links: &Links<SandboxId>) -> impl Iterator<Item = SandboxId> {
        [
            &self.cold_starts,
            &self.warm_ups,
            &self.thawed,
            &self.frozen,
        ]
        .into_iter()
        .flat_map(|list| list.iter(links))
    }

    pub(super) fn list_for(&mut self, sandbox: &Sandbox) -> Option<&mut List<SandboxId>> {
        match (sandbox.state, sandbox.grant) {
            (State::Planned | State::Starting, Some(_)) => Some(&mut self.cold_starts),
            (State::Planned | State::Starting, None) => Some(&mut self.warm_ups),
            (State::Thawed, _) => Some(&mut self.thawed),
            (State::Frozen, _) => Some(&mut self.frozen),
            (State::Busy, _) => Some(&mut self.busy),
            (State::Stopping, _) => None,
        }
    }
}
