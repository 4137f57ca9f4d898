//! Sandboxes that serve several calls at once.
//!
//! The first call takes a core for the sandbox, as any call does. Others join it without a turn of
//! their own, and the core is free again when the last has ended.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use super::Scheduler;
use super::chains::Entry;
use crate::adaptive::job::Role;
use crate::node::queue::Stage;
use crate::{Action, CallId, Nanos, RevisionId, SandboxId};

/// The driver holds a payload until the revision has read it, so a sandbox's calls may bring this
/// much in all, or a quarter of its memory if that is more.
const PAYLOADS: u64 = 32 << 20;

/// The busy sandboxes of the revisions that have a `concurrency`.
#[derive(Debug, Default)]
pub(super) struct Sharing(BTreeMap<RevisionId, BTreeMap<SandboxId, Shared>>);

#[derive(Debug)]
struct Shared {
    /// Oldest first.
    members: Vec<Member>,
    bytes: u64,
    /// It takes no more calls, and stops after the last.
    is_closing: bool,
    /// When it turned ready, if its first call had waited for that.
    ready_at: Option<Nanos>,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) call: CallId,
    /// How long the sandbox had been paused when the call came.
    pub(super) paused_before: Nanos,
    bytes: u64,
}

impl Sharing {
    pub(super) fn has(&self, revision: RevisionId) -> bool {
        self.0.contains_key(&revision)
    }

    /// How many more calls than sandboxes the revision has running.
    pub(super) fn extra_calls(&self, revision: RevisionId) -> usize {
        let sandboxes = self.0.get(&revision).into_iter().flatten();
        sandboxes.map(|(_, it)| it.members.len() - 1).sum()
    }

    fn get_mut(&mut self, revision: RevisionId, sandbox: SandboxId) -> Option<&mut Shared> {
        self.0.get_mut(&revision)?.get_mut(&sandbox)
    }
}

impl Scheduler {
    /// Lets no more calls join a running call's sandbox, and says whether it is alone there.
    pub fn make_exclusive(&mut self, now: Duration, call: CallId) -> bool {
        self.advance(now);
        let Some(sandbox) = self.sandbox_of(call) else {
            return false;
        };
        let revision = self.pool[sandbox].revision;
        if let Some(shared) = self.sharing.get_mut(revision, sandbox) {
            shared.is_closing = true;
            self.settle();
        }
        self.calls_in(sandbox) == 1
    }

    /// How many calls one of the revision's sandboxes may take.
    pub(super) fn slots(&self, revision: RevisionId) -> usize {
        match self.pool.of(revision).spec.concurrency {
            many @ 2.. if self.config.strategy.allows_concurrency() => many,
            _ => 1,
        }
    }

    /// Whether the starts under way will take all of the revision's waiting calls.
    pub(super) fn starts_suffice(&self, revision: RevisionId) -> bool {
        let (slots, starts) = (
            self.slots(revision),
            self.pool.of(revision).cold_starts.len(),
        );
        let count = |stage| self.queue.count(revision, stage);
        slots > 1 && starts > 0 && starts * slots >= count(Stage::Cold) + count(Stage::Ranked)
    }

    /// None, unless the sandbox is one that may be shared.
    pub(super) fn members(&self, sandbox: SandboxId) -> &[Member] {
        self.shared(sandbox).map_or(&[], |it| &it.members)
    }

    /// For a busy sandbox.
    pub(super) fn calls_in(&self, sandbox: SandboxId) -> usize {
        self.members(sandbox).len().max(1)
    }

    pub(super) fn is_closing(&self, sandbox: SandboxId) -> bool {
        self.shared(sandbox).is_some_and(|it| it.is_closing)
    }

    /// Whether a new call would begin at once, beside others.
    pub(super) fn can_join(&self, revision: RevisionId) -> bool {
        self.sandbox_to_join(revision, 0).is_some()
            && self.queue.count(revision, Stage::Ranked) == 0
    }

    pub(super) fn open_sandbox(&mut self, call: CallId, sandbox: SandboxId, is_cold: bool) {
        let (revision, bytes) = (self.queue[call].revision, self.queue[call].bytes);
        if self.pool.of(revision).spec.concurrency > 1 {
            let shared = Shared {
                members: vec![Member {
                    call,
                    paused_before: 0,
                    bytes,
                }],
                bytes,
                is_closing: false,
                ready_at: is_cold.then_some(self.now),
            };
            self.sharing
                .0
                .entry(revision)
                .or_default()
                .insert(sandbox, shared);
        }
    }

    /// Once the last call has left, it says whether the sandbox is fit for more.
    pub(super) fn leave_sandbox(
        &mut self,
        call: CallId,
        sandbox: SandboxId,
        reusable: bool,
    ) -> Option<bool> {
        let revision = self.pool[sandbox].revision;
        let is_surplus = self.is_over_max(revision);
        let Some(shared) = self.sharing.get_mut(revision, sandbox) else {
            return Some(reusable);
        };
        let left = shared.members.extract_if(.., |it| it.call == call);
        shared.bytes -= left.map(|it| it.bytes).sum::<u64>();
        shared.is_closing |= !reusable;
        let (is_empty, is_fit) = (shared.members.is_empty(), !shared.is_closing);
        let sandboxes = self.sharing.0.get_mut(&revision)?;
        if !is_empty {
            // Under steady load it would otherwise never turn idle, and so never stop.
            if is_surplus && sandboxes.values().all(|it| !it.is_closing) {
                sandboxes.get_mut(&sandbox)?.is_closing = true;
            }
            self.follow_newest(sandbox);
            return None;
        }
        sandboxes.remove(&sandbox);
        if sandboxes.is_empty() {
            self.sharing.0.remove(&revision);
        }
        Some(is_fit)
    }

    /// Sends waiting calls, oldest first, to the busy sandboxes that have room for them.
    pub(super) fn fill_shared(&mut self) {
        let mut after = Bound::Unbounded;
        while let Some((&revision, _)) = self.sharing.0.range((after, Bound::Unbounded)).next() {
            after = Bound::Excluded(revision);
            let stages = Stage::WAITING;
            while let Some(call) = stages.iter().find_map(|&it| self.queue.first(revision, it))
                && (self.queue[call].stage == Stage::Cold
                    || self.leaves_headroom(call, Entry::Joins))
                && self.try_to_join(call)
            {}
        }
    }

    pub(super) fn try_to_join(&mut self, call: CallId) -> bool {
        let (revision, bytes) = (self.queue[call].revision, self.queue[call].bytes);
        let sandbox = self.sandbox_to_join(revision, bytes);
        let Some(sandbox) = sandbox.filter(|&it| !self.would_rather_spread(call, it)) else {
            return false;
        };
        let waited = self.now - self.queue[call].since.max(self.pool[sandbox].started);
        (self.queue).shift(self.now, call, revision, Stage::Running(sandbox));
        let paused_before = self.adaptive.jobs.get(sandbox).map_or(0, |job| job.paused);
        let mut is_cold = false;
        if let Some(shared) = self.sharing.get_mut(revision, sandbox) {
            shared.members.push(Member {
                call,
                paused_before,
                bytes,
            });
            shared.bytes += bytes;
            is_cold = shared.ready_at == Some(self.now);
        }
        self.follow_newest(sandbox);
        self.actions.push_back(Action::Join {
            call,
            sandbox,
            cold_start: is_cold.then(|| Duration::from_nanos(waited)),
        });
        true
    }

    /// Calls are packed, so that spare sandboxes turn idle, but spread among those that compute.
    fn sandbox_to_join(&self, revision: RevisionId, bytes: u64) -> Option<SandboxId> {
        let sandboxes = self.sharing.0.get(&revision)?;
        let slots = self.slots(revision);
        let most_bytes = PAYLOADS.max(self.pool.of(revision).spec.memory / 4);
        let open = sandboxes.iter().filter_map(|(&sandbox, shared)| {
            let load = match self.adaptive.jobs.get(sandbox).map(|job| job.role) {
                Some(Role::Paused) => return None,
                Some(Role::Owner | Role::Standing) => shared.members.len(),
                Some(Role::Guest) | None => 0,
            };
            let has_room =
                shared.members.len() < slots && shared.bytes.saturating_add(bytes) <= most_bytes;
            (has_room && !shared.is_closing).then_some((load, sandbox))
        });
        open.min().map(|(_, sandbox)| sandbox)
    }

    fn shared(&self, sandbox: SandboxId) -> Option<&Shared> {
        self.sharing
            .0
            .get(&self.pool[sandbox].revision)?
            .get(&sandbox)
    }
}
