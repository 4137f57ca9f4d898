//! Which revision of a function takes its calls.

use std::{iter, sync::Arc, time::Duration};

use corelane_model::{Revision, Rollout};
use corelane_scheduler::{RevisionId, Scheduler};

use super::revisions::Revisions;
use crate::common::error::StartError;

/// One function's revisions on this node.
pub(super) struct LocalRollout {
    serving: RevisionId,
    /// Revisions that take over once they are warm, oldest first.
    successors: Vec<RevisionId>,
    /// It must start before it takes over, even on a node that holds nothing warm.
    candidate: Option<RevisionId>,
    /// Whether anybody vouches for a revision. If not, one broken revision may replace another.
    has_stable: bool,
}

impl LocalRollout {
    /// Heads from `old` for the revisions that are `wanted`. `None` if there are none at all.
    pub(super) fn new<I>(
        now: Duration,
        scheduler: &mut Scheduler,
        revisions: &mut Revisions<I>,
        key: &Arc<str>,
        old: Option<&Self>,
        wanted: Rollout,
        refusal: impl Fn(&Revision) -> Option<StartError>,
    ) -> Option<Self> {
        let known: Vec<_> = old.into_iter().flat_map(Self::revisions).collect();
        let (has_stable, has_candidate) = (wanted.stable.is_some(), wanted.candidate.is_some());
        let mut successors = Vec::new();
        for revision in wanted.stable.into_iter().chain(wanted.candidate) {
            let is_same = |id: &RevisionId| revisions[*id].revision().id == revision.id;
            let id = match known.iter().chain(&successors).copied().find(is_same) {
                Some(id) => {
                    revisions.set_limits(now, scheduler, id, revision);
                    id
                }
                None => {
                    let refusal = refusal(&revision);
                    revisions.add(now, scheduler, key, revision, refusal)
                }
            };
            successors.push(id);
        }
        let candidate = successors.last().copied().filter(|_| has_candidate);
        let serving = *known.first().or(successors.first())?;
        let mut superseded = known;
        // Having switched to the candidate, it does not go back to the stable revision.
        if let Some(position) = successors.iter().rposition(|&id| id == serving) {
            superseded.extend(successors.drain(..=position));
        }
        successors.dedup();
        superseded.retain(|id| *id != serving && !successors.contains(id));
        revisions.retire(now, scheduler, superseded);
        for &id in successors.iter().chain([&serving]) {
            // Another node has verified it.
            if candidate != Some(id) && scheduler.is_verifying(id) {
                scheduler.prewarm(now, id, 0);
            }
        }
        revisions.keep_warm(now, scheduler, serving);
        Some(Self {
            serving,
            successors,
            candidate,
            has_stable,
        })
    }

    pub(super) fn serving(&self) -> RevisionId {
        self.serving
    }

    /// Oldest first.
    pub(super) fn revisions(&self) -> impl DoubleEndedIterator<Item = RevisionId> {
        iter::once(self.serving).chain(self.successors.iter().copied())
    }

    /// Switches to the latest successor that may take over, and says whether there was one.
    pub(super) fn switch<I>(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        revisions: &mut Revisions<I>,
    ) -> bool {
        let may_take_over = |&id: &RevisionId| self.may_take_over(scheduler, revisions, id);
        let Some(position) = self.successors.iter().rposition(may_take_over) else {
            return false;
        };
        let next = self.successors.remove(position);
        revisions.replace(now, scheduler, self.serving, next);
        revisions.retire(now, scheduler, self.successors.drain(..position));
        self.serving = next;
        revisions.keep_warm(now, scheduler, next);
        let (key, id) = (revisions[next].key(), &revisions[next].revision().id);
        tracing::info!("{key} now serves revision {id}");
        true
    }

    /// Asks for sandboxes of the revisions that have yet to be verified or to take over. Says
    /// whether it needs another look even if nothing happens.
    pub(super) fn warm<I>(
        &self,
        now: Duration,
        scheduler: &mut Scheduler,
        revisions: &Revisions<I>,
    ) -> bool {
        let serving = &revisions[self.serving];
        let in_doubt = !serving.has_started() || serving.start_error().is_some();
        let unverified = self.candidate.filter(|&id| id == self.serving && in_doubt);
        let mut needs_review = false;
        for id in unverified
            .into_iter()
            .chain(self.successors.iter().copied())
        {
            if revisions[id].may_be_tried(now) {
                let count = self.sandboxes_to_warm(scheduler, revisions, id);
                if self.needs_verifying(id) && !self.is_awaited(now, scheduler, revisions, id) {
                    scheduler.verify(now, id, count);
                } else if scheduler.is_verifying(id) || !scheduler.is_warming(id) {
                    scheduler.prewarm(now, id, count);
                }
            }
            // Thousands may be queued to be verified. A first call or an outcome is an event.
            needs_review |=
                !scheduler.is_verifying(id) || scheduler.ready_sandboxes(self.serving) > 0;
        }
        needs_review
    }

    fn needs_verifying(&self, id: RevisionId) -> bool {
        self.candidate == Some(id)
    }

    /// Whether callers would gain by the revision's taking over soon.
    fn is_awaited<I>(
        &self,
        now: Duration,
        scheduler: &Scheduler,
        revisions: &Revisions<I>,
        id: RevisionId,
    ) -> bool {
        let (serving, next) = (&revisions[self.serving], &revisions[id]);
        let is_warm = scheduler.ready_sandboxes(self.serving) > 0;
        let is_used = serving.calls() > 0 || serving.revision().min_warm > 0;
        let may_mend = serving.start_error().is_some() && next.start_error().is_none();
        let has_calls = || (scheduler.overview(now, self.serving)).is_some_and(|it| it.waiting > 0);
        (is_warm && is_used) || may_mend || has_calls()
    }

    fn sandboxes_to_warm<I>(
        &self,
        scheduler: &Scheduler,
        revisions: &Revisions<I>,
        id: RevisionId,
    ) -> usize {
        let held = scheduler.ready_sandboxes(self.serving);
        let in_doubt = self.needs_verifying(id) || revisions[id].start_error().is_some();
        let min_warm = revisions[id].revision().min_warm as usize;
        held.max(min_warm).max(in_doubt.into())
    }

    fn may_take_over<I>(
        &self,
        scheduler: &Scheduler,
        revisions: &Revisions<I>,
        id: RevisionId,
    ) -> bool {
        if revisions[id].has_started() {
            return !scheduler.is_warming(id);
        }
        if revisions.is_broken(self.serving) {
            // Nothing is lost, and callers should see the error of the latest edit.
            return !self.needs_verifying(id) || (!self.has_stable && revisions.is_broken(id));
        }
        !revisions.is_broken(id) && self.sandboxes_to_warm(scheduler, revisions, id) == 0
    }
}
