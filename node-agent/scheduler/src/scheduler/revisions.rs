//! Adding, replacing and removing revisions, and fetching their images.

use std::time::Duration;

use super::Scheduler;
use super::adaptive::Demand;
use super::chains::Habits;
use super::setbacks::FailedStart;
use super::warming::Wishes;
use crate::adaptive::turns::{Claim, TenantId};
use crate::estimates::history::History;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::{Action, Nanos, Refusal, RevisionId, RevisionSpec};

#[derive(Debug)]
pub(super) struct Revision {
    pub(super) history: History,
    pub(super) image: Image,
    pub(super) wishes: Wishes,
    pub(super) failed_start: Option<FailedStart>,
    pub(super) tenant: TenantId,
    pub(super) pausable: bool,
    pub(super) claim: Option<Claim>,
    pub(super) overdue_claim: Option<Claim>,
    pub(super) demand: Demand,
    pub(super) habits: Habits,
    /// How long its last caller to leave with no deadline had waited, unless one has waited longer.
    pub(super) caller_patience: Option<Nanos>,
    /// When to look for sandboxes that have been idle for too long.
    pub(super) idle_check: Option<Nanos>,
    /// Its record stays until its last sandbox stops.
    removed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Image {
    Unknown,
    Preparing,
    Present,
}

impl Scheduler {
    pub fn add_revision(&mut self, now: Duration, spec: RevisionSpec) -> RevisionId {
        self.advance(now);
        let tenant = self.adaptive.turns.add_revision(spec.tenant);
        let revision = self.revisions.insert(Revision {
            history: History::new(&mut self.window),
            image: Image::Unknown,
            wishes: Wishes::default(),
            failed_start: None,
            tenant,
            pausable: spec.pausable,
            claim: None,
            overdue_claim: None,
            demand: Demand::default(),
            habits: Habits::new(spec.may_call),
            caller_patience: None,
            idle_check: None,
            removed: false,
        });
        self.queue.add_revision(revision, tenant);
        self.pool.add_revision(revision, spec, tenant);
        self.review(revision);
        self.settle();
        revision
    }

    /// Moves the history and the waiting calls of `old` to `new`, then removes `old`.
    pub fn replace_revision(&mut self, now: Duration, old: RevisionId, new: RevisionId) {
        self.advance(now);
        if old == new || !self.is_active(old) {
            return;
        }
        if self.is_active(new)
            && let Some([from, to]) = self.revisions.get_disjoint_mut([old, new])
        {
            std::mem::swap(&mut from.history, &mut to.history);
            to.habits.inherit(&from.habits);
            self.watch_if_caller(new);
            self.queue.inherit(old, new);
            self.queue.occupancy.touch(new);
            for stage in Stage::WAITING {
                while let Some(call) = self.queue.first(old, stage) {
                    self.queue.shift(self.now, call, new, Stage::Ranked);
                }
            }
        }
        self.remove_revision(now, old);
    }

    /// Waiting calls are refused, and running ones finish. A sandbox that is starting holds its
    /// core until the driver answers for it, so the driver should give up on those.
    pub fn remove_revision(&mut self, now: Duration, revision: RevisionId) {
        self.advance(now);
        if !self.is_active(revision) {
            return;
        }
        self.refuse_all(revision, &Stage::WAITING, Refusal::Removed);
        self.end_prewarm(revision);
        self.pool.respecify(revision, |it| it.min_warm = 0);
        for sandbox in self.pool.unused(revision) {
            match self.pool[sandbox].state {
                State::Planned => self.discard(sandbox),
                State::Starting => {}
                _ => self.stop(sandbox),
            }
        }
        self.revisions[revision].removed = true;
        self.review(revision);
        self.settle();
    }

    pub fn handle_prepared(&mut self, now: Duration, revision: RevisionId, ok: bool) {
        self.advance(now);
        if !self.is_active(revision) || self.revisions[revision].image != Image::Preparing {
            return;
        }
        if ok {
            self.revisions[revision].image = Image::Present;
        } else {
            self.revisions[revision].image = Image::Unknown;
            self.note_failure(revision);
            let refusal = Refusal::PrepareFailed(revision);
            self.refuse_all(revision, &[Stage::Parked], refusal);
            if self.pool.of(revision).live == 0 {
                self.refuse_all(revision, &[Stage::Ranked], refusal);
            }
        }
        self.review(revision);
        self.settle();
    }

    /// How many of the revision's sandboxes are idle or busy.
    pub fn ready_sandboxes(&self, revision: RevisionId) -> usize {
        if self.revisions.contains_key(revision) {
            self.pool.of(revision).ready()
        } else {
            0
        }
    }

    /// Says whether the image is there, and has it fetched if not.
    pub(super) fn prepare(&mut self, revision: RevisionId) -> bool {
        let image = &mut self.revisions[revision].image;
        if *image == Image::Unknown {
            *image = Image::Preparing;
            self.actions.push_back(Action::Prepare { revision });
        }
        *image == Image::Present
    }

    /// Acts on a change in what a revision has or wants.
    pub(super) fn review(&mut self, revision: RevisionId) {
        if self.is_active(revision) {
            self.review_wishes(revision);
            self.watch_idle(revision);
            self.unpark(revision);
            self.queue.backlog.touch(revision);
        } else if self.pool.of(revision).live == 0 {
            self.set_failed_start(revision, None);
            let Some(record) = self.revisions.remove(revision) else {
                return;
            };
            let spec = self.pool.of(revision).spec;
            self.warming.forget(record.tenant, revision, spec.memory);
            self.adaptive.turns.replace(record.claim, None);
            self.adaptive.turns.replace(record.overdue_claim, None);
            self.adaptive.turns.release(record.tenant);
            self.queue.remove_revision(revision);
            self.pool.remove_revision(revision);
            record.history.close(&mut self.window);
        }
    }

    /// Lets parked calls compete again, unless it is the image that they wait for.
    pub(super) fn unpark(&mut self, revision: RevisionId) {
        while self.revisions[revision].image != Image::Preparing
            && let Some(call) = self.queue.first(revision, Stage::Parked)
        {
            self.queue.shift(self.now, call, revision, Stage::Ranked);
        }
    }

    pub(super) fn is_active(&self, revision: RevisionId) -> bool {
        self.revisions.get(revision).is_some_and(|it| !it.removed)
    }

    pub(super) fn is_too_large(&self, revision: RevisionId) -> bool {
        self.pool.of(revision).spec.memory > self.config.most_memory()
    }
}
