//! Adding, replacing and removing functions, and fetching their images.

use std::time::Duration;

use super::Scheduler;
use super::adaptive::Demand;
use super::chains::Habits;
use super::setbacks::FailedStart;
use super::warming::Wishes;
use crate::adaptive::turns::{Claim, TenantId};
use crate::history::History;
use crate::pool::State;
use crate::queue::Stage;
use crate::{Action, FunctionSpec, Nanos, Refusal, RevisionId};

#[derive(Debug)]
pub(super) struct Function {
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
    pub fn add_function(&mut self, now: Duration, spec: FunctionSpec) -> RevisionId {
        self.advance(now);
        let tenant = self.adaptive.turns.add_function(spec.tenant);
        let function = self.functions.insert(Function {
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
        self.queue.add_function(function, tenant);
        self.pool.add_function(function, spec, tenant);
        self.review(function);
        self.settle();
        function
    }

    /// Moves the history and the waiting calls of `old` to `new`, then removes `old`.
    pub fn replace_function(&mut self, now: Duration, old: RevisionId, new: RevisionId) {
        self.advance(now);
        if old == new || !self.is_active(old) {
            return;
        }
        if self.is_active(new)
            && let Some([from, to]) = self.functions.get_disjoint_mut([old, new])
        {
            std::mem::swap(&mut from.history, &mut to.history);
            to.habits.inherit(&from.habits);
            self.watch_if_caller(new);
            self.queue.inherit(old, new);
            self.queue.holdings.touch(new);
            for stage in Stage::WAITING {
                while let Some(call) = self.queue.first(old, stage) {
                    self.queue.shift(self.now, call, new, Stage::Ranked);
                }
            }
        }
        self.remove_function(now, old);
    }

    /// Waiting calls are refused, and running ones finish. A sandbox that is starting holds its
    /// core until the driver answers for it, so the driver should give up on those.
    pub fn remove_function(&mut self, now: Duration, function: RevisionId) {
        self.advance(now);
        if !self.is_active(function) {
            return;
        }
        self.refuse_all(function, &Stage::WAITING, Refusal::Removed);
        self.end_prewarm(function);
        self.pool.respecify(function, |it| it.min_warm = 0);
        for sandbox in self.pool.unused(function) {
            match self.pool[sandbox].state {
                State::Planned => self.discard(sandbox),
                State::Starting => {}
                _ => self.stop(sandbox),
            }
        }
        self.functions[function].removed = true;
        self.review(function);
        self.settle();
    }

    pub fn handle_prepared(&mut self, now: Duration, function: RevisionId, ok: bool) {
        self.advance(now);
        if !self.is_active(function) || self.functions[function].image != Image::Preparing {
            return;
        }
        if ok {
            self.functions[function].image = Image::Present;
        } else {
            self.functions[function].image = Image::Unknown;
            self.note_failure(function);
            let refusal = Refusal::PrepareFailed(function);
            self.refuse_all(function, &[Stage::Parked], refusal);
            if self.pool.stock(function).live == 0 {
                self.refuse_all(function, &[Stage::Ranked], refusal);
            }
        }
        self.review(function);
        self.settle();
    }

    /// How many of the function's sandboxes are idle or busy.
    pub fn ready_sandboxes(&self, function: RevisionId) -> usize {
        if self.functions.contains_key(function) {
            self.pool.stock(function).ready()
        } else {
            0
        }
    }

    /// Says whether the image is there, and has it fetched if not.
    pub(super) fn prepare(&mut self, function: RevisionId) -> bool {
        let image = &mut self.functions[function].image;
        if *image == Image::Unknown {
            *image = Image::Preparing;
            self.actions.push_back(Action::Prepare { function });
        }
        *image == Image::Present
    }

    /// Acts on a change in what a function has or wants.
    pub(super) fn review(&mut self, function: RevisionId) {
        if self.is_active(function) {
            self.review_wishes(function);
            self.watch_idle(function);
            self.unpark(function);
            self.queue.backlog.touch(function);
        } else if self.pool.stock(function).live == 0 {
            self.set_failed_start(function, None);
            let Some(record) = self.functions.remove(function) else {
                return;
            };
            let spec = self.pool.stock(function).spec;
            self.warming.forget(record.tenant, function, spec.memory);
            self.adaptive.turns.replace(record.claim, None);
            self.adaptive.turns.replace(record.overdue_claim, None);
            self.adaptive.turns.release(record.tenant);
            self.queue.remove_function(function);
            self.pool.remove_function(function);
            record.history.close(&mut self.window);
        }
    }

    /// Lets parked calls compete again, unless it is the image that they wait for.
    pub(super) fn unpark(&mut self, function: RevisionId) {
        while self.functions[function].image != Image::Preparing
            && let Some(call) = self.queue.first(function, Stage::Parked)
        {
            self.queue.shift(self.now, call, function, Stage::Ranked);
        }
    }

    pub(super) fn is_active(&self, function: RevisionId) -> bool {
        self.functions.get(function).is_some_and(|it| !it.removed)
    }

    pub(super) fn is_too_large(&self, function: RevisionId) -> bool {
        self.pool.stock(function).spec.memory > self.config.most_memory()
    }
}
