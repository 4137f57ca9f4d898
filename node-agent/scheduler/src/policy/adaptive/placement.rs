//! Where a job can go at nobody's expense. Each core has one owner, for a call that needs the CPU,
//! and room beside it for calls that mostly wait.

use super::job::{Position, Role};
use super::jobs::Jobs;
use crate::estimates::share::{LIGHT, Share};
use crate::node::Node;
use crate::node::cores::{Core, Grant};
use crate::{RevisionId, SandboxId};

/// What a core's co-scheduled jobs may add up to. The rest keeps the core worth owning.
const MOST_LOAD: Share = 0.8;
/// They make one contender for each such part of a core that they use, so sleepers make none.
const CONTENDER: Share = 0.1;
/// Those that may not be paused cannot be sent away if they turn to computing, so a core has few.
const MOST_UNPAUSABLE: u32 = 4;

/// The cores that a tenant may use.
#[derive(Debug)]
pub(super) enum Allowed {
    All,
    /// It may be on no more than it is.
    Only(Vec<usize>),
}

/// Looks for a core for a revision's new sandbox, or for one that it has.
#[derive(Clone, Copy)]
pub(super) struct Placer<'a> {
    node: &'a Node,
    jobs: &'a Jobs,
    revision: RevisionId,
    sandbox: Option<SandboxId>,
}

impl Allowed {
    pub(super) fn is_limited(&self) -> bool {
        matches!(self, Self::Only(_))
    }

    pub(super) fn contains(&self, core: usize) -> bool {
        match self {
            Self::All => true,
            Self::Only(cores) => cores.contains(&core),
        }
    }
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        node: &'a Node,
        jobs: &'a Jobs,
        revision: RevisionId,
        sandbox: Option<SandboxId>,
    ) -> Self {
        Self {
            node,
            jobs,
            revision,
            sandbox,
        }
    }

    /// The sandbox's own job does not count on the core that it would leave.
    pub(super) fn allowed(self) -> Allowed {
        let Some(most) = self.node.config.tenant_cores() else {
            return Allowed::All;
        };
        let job = self.sandbox.and_then(|it| self.jobs.get(it));
        let leaving = job.filter(|it| it.role != Role::Paused).map(|it| it.core);
        let (all, tenant) = (
            self.node.cores.all(),
            self.node.revisions[self.revision].tenant,
        );
        let is_on = |&it: &usize| all[it].bookings_of(tenant) > u32::from(Some(it) == leaving);
        let cores: Vec<_> = (0..all.len()).filter(is_on).take(most).collect();
        if cores.len() == most {
            Allowed::Only(cores)
        } else {
            Allowed::All
        }
    }

    /// For a job that uses `share` of a core.
    pub(super) fn free(self, share: Share) -> Option<Position> {
        let cores = self.node.cores.all();
        if share >= LIGHT && !self.node.cores.has_unowned() {
            return None;
        }
        let allowed = self.allowed();
        let is_free =
            |it| allowed.contains(it) && cores.get(it).is_some_and(|it| it.owner().is_none());
        let job = self.sandbox.and_then(|it| self.jobs.get(it));
        // A contending job's own load must not drive it from a core that it has to itself.
        let index = match job.filter(|it| it.role == Role::Contending) {
            Some(job) if is_free(job.core) => job.core,
            _ => self.quietest(&allowed),
        };
        if share < LIGHT {
            let pausable = self.node.revisions[self.revision].pausable;
            let has_room = |&it: &usize| share <= room(&cores[it]) && admits(&cores[it], pausable);
            let other = || self.host(&allowed).filter(has_room);
            if let Some(index) = Some(index).filter(has_room).or_else(other) {
                return Some((Role::CoScheduled, index));
            }
        }
        is_free(index).then_some((Role::Owner, index))
    }

    /// With nothing free, the job contends for a core.
    pub(super) fn any(self, share: Share) -> Position {
        (self.free(share)).unwrap_or_else(|| (Role::Contending, self.quietest(&self.allowed())))
    }

    /// A paused job has its time slice where it was, if it may.
    pub(super) fn core_for_slice(self, was: usize) -> usize {
        let allowed = self.allowed();
        if allowed.contains(was) {
            was
        } else {
            self.quietest(&allowed)
        }
    }

    /// The room beside the owner of the quietest core that would admit the job, if any would.
    pub(super) fn room(self) -> Option<Share> {
        Some(room(&self.node.cores[self.host(&self.allowed())?]))
    }

    fn host(self, allowed: &Allowed) -> Option<usize> {
        let pausable = self.node.revisions[self.revision].pausable;
        let cores = self.node.cores.all().iter().enumerate();
        let open = cores.filter(|(index, core)| admits(core, pausable) && allowed.contains(*index));
        Some(open.min_by_key(|(_, core)| busyness(core, None))?.0)
    }

    /// The core with the least to do. Among like ones it saves a freeze, and then pinning the
    /// sandbox anew.
    fn quietest(self, allowed: &Allowed) -> usize {
        let last = self.sandbox.and_then(|it| self.node.pool[it].grant);
        // A core with no owner beats any that has one, and on a busy node those are few.
        let wants_unowned = self.node.cores.has_unowned() && !allowed.is_limited();
        let mut best = (u64::MAX, 0);
        for (index, core) in self.node.cores.all().iter().enumerate() {
            if !(wants_unowned && core.owner().is_some()) && allowed.contains(index) {
                let moves = last != Some(Grant::Preemptible(index));
                best = best.min((busyness(core, self.sandbox) << 1 | u64::from(moves), index));
            }
        }
        best.1
    }
}

/// What is left beside the core's owner.
pub(super) fn room(core: &Core) -> Share {
    MOST_LOAD - core.load()
}

pub(super) fn admits(core: &Core, pausable: bool) -> bool {
    pausable || core.unpausable() < MOST_UNPAUSABLE
}

/// Whether it has let in more unpausable jobs than it would, as they have children.
pub(super) fn is_over_admitted(core: &Core) -> bool {
    core.unpausable() > MOST_UNPAUSABLE
}

/// How many may compete for the CPU with the owner, or with the job that has `booked` a share.
pub(super) fn contenders(core: &Core, booked: Option<Share>) -> f32 {
    let others = core.co_runners() - u32::from(booked.is_some());
    let load = (core.load() - booked.unwrap_or(0.0)).max(0.0);
    let owner = booked.is_some() && core.owner().is_some();
    (others as f32).min(load / CONTENDER) + f32::from(owner) + core.slow_starts() as f32
}

fn busyness(core: &Core, sandbox: Option<SandboxId>) -> u64 {
    let must_freeze = core.thawed().is_some() && core.thawed() != sandbox;
    let load = u64::from(core.owner().is_some()) << 32 | core.coarse_load();
    load << 1 | u64::from(must_freeze)
}
