//! Sandboxes that serve several calls at once.
//!
//! The first call takes a core for the sandbox, as any call does. Others join it without waiting
//! for a core, and the core is free again when the last has ended.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::pool::Pool;
use crate::{CallKey, Nanos, RevisionId, SandboxId};

/// The driver holds a payload until the function has read it, so a sandbox's calls may bring this
/// much in all, or a quarter of its memory if that is more.
const PAYLOADS: u64 = 32 << 20;

/// The busy sandboxes of the revisions that have a `concurrency`.
#[derive(Debug, Default)]
pub(crate) struct Concurrent(BTreeMap<RevisionId, BTreeMap<SandboxId, Group>>);

/// The calls in one sandbox.
#[derive(Debug)]
struct Group {
    /// Oldest first.
    members: Vec<Member>,
    bytes: u64,
    /// It takes no more calls, and stops after the last.
    is_closing: bool,
    /// When it turned ready, if its first call had waited for that.
    ready_at: Option<Nanos>,
}

#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) call: CallKey,
    pub(crate) bytes: u64,
    /// How long the sandbox had been paused when the call came.
    pub(crate) paused_before: Nanos,
}

/// What a call leaves its sandbox as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Left {
    /// Other calls still run in it.
    Busy,
    Reusable,
    Unfit,
}

impl Concurrent {
    /// The sandbox has turned busy with its first call.
    pub(super) fn open(
        &mut self,
        revision: RevisionId,
        sandbox: SandboxId,
        first: Member,
        ready_at: Option<Nanos>,
    ) {
        let group = Group {
            bytes: first.bytes,
            members: vec![first],
            is_closing: false,
            ready_at,
        };
        self.0.entry(revision).or_default().insert(sandbox, group);
    }

    /// Says whether the sandbox turned ready just `now`, so that the call waited for its start.
    pub(super) fn join(&mut self, now: Nanos, pool: &Pool, id: SandboxId, member: Member) -> bool {
        self.group_mut(pool, id).is_some_and(|group| {
            group.bytes += member.bytes;
            group.members.push(member);
            group.ready_at == Some(now)
        })
    }

    /// Lets no more calls join, and says whether any could have.
    pub(crate) fn close(&mut self, pool: &Pool, sandbox: SandboxId) -> bool {
        let group = self.group_mut(pool, sandbox);
        group.map(|it| it.is_closing = true).is_some()
    }

    /// For any call that ends, whether or not its sandbox is concurrent.
    pub(crate) fn leave(
        &mut self,
        pool: &Pool,
        call: CallKey,
        id: SandboxId,
        reusable: bool,
    ) -> Left {
        let emptied = |is_fit| if is_fit { Left::Reusable } else { Left::Unfit };
        let revision = pool[id].revision;
        let Some(groups) = self.0.get_mut(&revision) else {
            return emptied(reusable);
        };
        // Under steady load a surplus sandbox would never turn idle, and so never stop.
        let is_surplus = pool.is_over_max(revision) && groups.values().all(|it| !it.is_closing);
        let Some(group) = groups.get_mut(&id) else {
            return emptied(reusable);
        };
        let gone = group.members.extract_if(.., |it| it.call == call);
        group.bytes -= gone.map(|it| it.bytes).sum::<u64>();
        if !group.members.is_empty() {
            group.is_closing |= !reusable || is_surplus;
            return Left::Busy;
        }
        let is_fit = reusable && !group.is_closing;
        groups.remove(&id);
        if groups.is_empty() {
            self.0.remove(&revision);
        }
        emptied(is_fit)
    }

    pub(crate) fn has(&self, revision: RevisionId) -> bool {
        self.0.contains_key(&revision)
    }

    /// The first revision with such a sandbox, or the next after `last`.
    pub(crate) fn next_revision(&self, last: Option<RevisionId>) -> Option<RevisionId> {
        let after = last.map_or(Bound::Unbounded, Bound::Excluded);
        Some(*self.0.range((after, Bound::Unbounded)).next()?.0)
    }

    /// The sandboxes that could take a call with so many bytes, and how many calls each has.
    pub(crate) fn with_room(
        &self,
        pool: &Pool,
        revision: RevisionId,
        concurrency: usize,
        bytes: u64,
    ) -> impl Iterator<Item = (SandboxId, usize)> {
        let most_bytes = PAYLOADS.max(pool.of(revision).spec.memory / 4);
        let groups = self.0.get(&revision).into_iter().flatten();
        groups.filter_map(move |(&sandbox, group)| {
            let calls = group.members.len();
            let has_room = calls < concurrency && group.bytes.saturating_add(bytes) <= most_bytes;
            (has_room && !group.is_closing).then_some((sandbox, calls))
        })
    }

    /// How many more calls than sandboxes the revision has running.
    pub(super) fn extra_calls(&self, revision: RevisionId) -> usize {
        let groups = self.0.get(&revision).into_iter().flatten();
        groups.map(|(_, it)| it.members.len() - 1).sum()
    }

    /// None, unless the sandbox is concurrent.
    pub(crate) fn members(&self, pool: &Pool, sandbox: SandboxId) -> &[Member] {
        self.group(pool, sandbox).map_or(&[], |it| &it.members)
    }

    /// For any busy sandbox.
    pub(crate) fn calls_in(&self, pool: &Pool, sandbox: SandboxId) -> usize {
        self.members(pool, sandbox).len().max(1)
    }

    pub(super) fn is_closing(&self, pool: &Pool, sandbox: SandboxId) -> bool {
        self.group(pool, sandbox).is_some_and(|it| it.is_closing)
    }

    fn group(&self, pool: &Pool, sandbox: SandboxId) -> Option<&Group> {
        self.0.get(&pool[sandbox].revision)?.get(&sandbox)
    }

    fn group_mut(&mut self, pool: &Pool, sandbox: SandboxId) -> Option<&mut Group> {
        self.0.get_mut(&pool[sandbox].revision)?.get_mut(&sandbox)
    }
}
