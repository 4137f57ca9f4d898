//! The calls of one band that may still move.

use std::collections::VecDeque;

use crate::{CallKey, Nanos, Request, Scheduler};

/// How many calls of one line are on offer at once.
pub(super) const BATCH: usize = 8;

/// Oldest first. It hears nothing when a call starts, and drops such calls as it meets them.
#[derive(Debug)]
pub(super) struct Line<F> {
    calls: VecDeque<Tracked<F>>,
    /// How many were left when it was last rid of them all.
    pruned: usize,
}

#[derive(Debug)]
pub(super) struct Tracked<F> {
    pub(super) call: CallKey,
    pub(super) name: F,
    pub(super) request: Request,
    pub(super) since: Nanos,
}

impl<F> Line<F> {
    pub(super) fn new() -> Self {
        Self {
            calls: VecDeque::new(),
            pruned: 0,
        }
    }

    pub(super) fn push(&mut self, scheduler: &Scheduler, call: Tracked<F>) {
        if self.calls.len() > 2 * self.pruned + BATCH {
            self.calls.retain(|it| scheduler.is_waiting(it.call));
            self.pruned = self.calls.len();
        }
        self.calls.push_back(call);
    }

    /// Leaves only waiting calls at its front and in its newest batch.
    pub(super) fn prune(&mut self, scheduler: &Scheduler) {
        let has_left = |it: &mut Tracked<F>| !scheduler.is_waiting(it.call);
        while self.calls.pop_front_if(has_left).is_some() {}
        let mut kept = 0;
        while kept < BATCH.min(self.calls.len()) {
            let index = self.calls.len() - 1 - kept;
            if scheduler.is_waiting(self.calls[index].call) {
                kept += 1;
            } else {
                self.calls.remove(index);
            }
        }
    }

    pub(super) fn oldest(&self) -> Option<&Tracked<F>> {
        self.calls.front()
    }

    /// The newest has `rank` 0.
    pub(super) fn newest(&self, rank: usize) -> Option<&Tracked<F>> {
        self.calls.iter().nth_back(rank)
    }

    /// Puts the newest batch last in turn.
    pub(super) fn rotate(&mut self) {
        self.calls.rotate_right(BATCH.min(self.calls.len()));
    }
}
