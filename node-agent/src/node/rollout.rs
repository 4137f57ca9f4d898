//! Which revision of a function takes its calls.

use std::{cell::OnceCell, sync::Arc, time::Duration};

use corelane_model::{Revision, Rollout, stable_hash};
use corelane_sandbox::Image;
use corelane_scheduler::{RevisionId, RevisionSpec};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::state::State;
use crate::{
    common::error::{StartError, StartFailure},
    observe::Series,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(300);

pub(super) struct Function {
    pub(super) serving: RevisionId,
    /// Revisions that take over once they are warm, oldest first.
    successors: Vec<RevisionId>,
    /// Whether anybody vouches for a revision. If not, one broken revision may replace another.
    has_stable: bool,
    /// Set at its first call.
    pub(super) series: OnceCell<Option<Arc<Series>>>,
}

/// A revision that the scheduler knows.
pub(super) struct Deployed {
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    pub(super) image: Option<Image>,
    /// Whether a sandbox of it has ever become ready here.
    pub(super) started: bool,
    /// How many calls it has begun.
    pub(super) calls: u64,
    /// Why its last start failed.
    pub(super) failure: Option<StartFailure>,
    /// Why the node may not run it at all.
    pub(super) refusal: Option<StartError>,
    /// Whether it must start before it takes over, even on a node that holds nothing warm.
    needs_proof: bool,
    /// Fires when the revision is dropped, to abort its starts.
    pub(super) retired: DropGuard,
    next_attempt: Duration,
    retry_delay: Duration,
}

impl State {
    pub(super) fn deploy(&mut self, key: Arc<str>, rollout: Rollout) {
        let has_stable = rollout.stable.is_some();
        let stable = rollout.stable.map(|revision| (revision, false));
        let candidate = rollout.candidate.map(|revision| (revision, true));
        let old = self.functions.remove(&key);
        let known: Vec<_> = old.iter().flat_map(Function::revisions).collect();
        for &id in &known {
            self.revisions[id].needs_proof = false;
        }
        let mut successors = Vec::new();
        for (revision, needs_proof) in stable.into_iter().chain(candidate) {
            let is_same = |id: &&RevisionId| self.revisions[**id].revision.id == revision.id;
            let same = known.iter().chain(&successors).find(is_same).copied();
            let id = self.register(same, &key, revision);
            self.revisions[id].needs_proof = needs_proof;
            successors.push(id);
        }
        let Some(&serving) = known.first().or(successors.first()) else {
            return;
        };
        let mut superseded = known;
        // Having switched to the candidate, it does not go back to the stable revision.
        if let Some(position) = successors.iter().rposition(|&id| id == serving) {
            superseded.extend(successors.drain(..=position));
        }
        successors.dedup();
        superseded.retain(|id| *id != serving && !successors.contains(id));
        self.retire(superseded);
        for &id in successors.iter().chain([&serving]) {
            // Another node has proved it.
            if !self.revisions[id].needs_proof && self.scheduler.is_verifying(id) {
                self.scheduler.prewarm(self.now, id, 0);
            }
        }
        self.keep_warm(serving);
        let function = Function {
            serving,
            successors,
            has_stable,
            series: old.map(|it| it.series).unwrap_or_default(),
        };
        self.functions.insert(key.clone(), function);
        self.note_change(serving);
    }

    /// Limits may change without making a new revision.
    fn register(&mut self, same: Option<RevisionId>, key: &Arc<str>, new: Revision) -> RevisionId {
        let revision = Arc::new(new);
        if let Some(id) = same {
            self.scheduler.set_pausable(self.now, id, revision.pausable);
            (self.scheduler).set_limits(
                self.now,
                id,
                revision.max_sandboxes,
                revision.idle_timeout,
            );
            self.revisions[id].revision = revision;
            return id;
        }
        let spec = RevisionSpec {
            memory: revision.memory,
            min_warm: 0,
            tenant: stable_hash(&revision.namespace),
            pausable: revision.pausable,
            name: stable_hash(key),
            max_sandboxes: revision.max_sandboxes,
            idle_timeout: revision.idle_timeout,
            concurrency: revision.concurrency,
            may_call: true,
        };
        let id = self.scheduler.add_revision(self.now, spec);
        let deployed = Deployed {
            key: key.clone(),
            refusal: self.refusal_of(&revision),
            revision,
            image: None,
            started: false,
            calls: 0,
            failure: None,
            needs_proof: false,
            retired: CancellationToken::new().drop_guard(),
            next_attempt: self.now,
            retry_delay: FIRST_RETRY,
        };
        self.revisions.insert(id, deployed);
        id
    }

    pub(super) fn remove(&mut self, key: &str) {
        if let Some(function) = self.functions.remove(key) {
            self.retire(function.revisions());
            self.rolling_out.remove(key);
            self.changed.remove(key);
            self.check_ready();
        }
    }

    fn retire(&mut self, revisions: impl IntoIterator<Item = RevisionId>) {
        for id in revisions {
            self.scheduler.remove_revision(self.now, id);
            self.revisions.remove(id);
        }
    }

    pub(super) fn keep_warm(&mut self, id: RevisionId) {
        let min_warm = match self.is_refused(id) {
            true => 0,
            false => self.revisions[id].revision.min_warm as usize,
        };
        self.scheduler.set_min_warm(self.now, id, min_warm);
    }

    pub(super) fn note_started(&mut self, id: RevisionId) {
        self.tally.starts += 1;
        if let Some(deployed) = self.revisions.get_mut(id) {
            (deployed.started, deployed.failure) = (true, None);
        }
    }

    pub(super) fn note_failure(&mut self, id: RevisionId, failure: StartFailure) {
        self.tally.failed_starts += 1;
        if let Some(deployed) = self.revisions.get_mut(id) {
            tracing::warn!("{}: {}", deployed.key, failure.error);
            deployed.failure = Some(failure);
            deployed.next_attempt = self.now + deployed.retry_delay;
            deployed.retry_delay = LAST_RETRY.min(deployed.retry_delay * 2);
        }
    }

    /// Starts that failed for want of a token need not wait out their delay.
    pub(super) fn retry_for_tokens(&mut self, key: &str) {
        let function = self.functions.get(key).into_iter();
        for id in function.flat_map(Function::revisions) {
            let deployed = &mut self.revisions[id];
            if let Some(StartError::NoToken(_)) = deployed.failure.as_ref().map(|it| &it.error) {
                (deployed.next_attempt, deployed.retry_delay) = (self.now, FIRST_RETRY);
            }
        }
    }

    /// Follows up on anything that happened to a revision or its sandboxes.
    pub(super) fn note_change(&mut self, id: RevisionId) {
        if let Some(key) = self.revisions.get(id).map(|deployed| deployed.key.clone()) {
            self.advance(&key);
            self.changed.insert(key);
            self.has_news = true;
        }
        self.check_ready();
    }

    pub(super) fn advance_rollouts(&mut self) {
        for key in std::mem::take(&mut self.rolling_out) {
            self.advance(&key);
        }
        self.check_ready();
    }

    fn advance(&mut self, key: &Arc<str>) {
        let Some(mut function) = self.functions.remove(key) else {
            return;
        };
        let mut successors = function.successors.iter();
        if let Some(position) = successors.rposition(|&id| self.may_take_over(&function, id)) {
            let next = function.successors.remove(position);
            self.scheduler
                .replace_revision(self.now, function.serving, next);
            self.revisions.remove(function.serving);
            self.retire(function.successors.drain(..position));
            function.serving = next;
            self.keep_warm(next);
            tracing::info!(
                "{key} now serves revision {}",
                self.revisions[next].revision.id
            );
            self.changed.insert(key.clone());
            self.has_news = true;
        }
        let serving = &self.revisions[function.serving];
        let in_doubt = !serving.started || serving.failure.is_some();
        let unproven = (serving.needs_proof && in_doubt).then_some(function.serving);
        for id in unproven
            .into_iter()
            .chain(function.successors.iter().copied())
        {
            if self.now >= self.revisions[id].next_attempt && !self.is_refused(id) {
                self.warm(&function, id);
            }
            // Thousands may be queued for their proofs. A first call or an outcome is an event.
            if !self.scheduler.is_verifying(id)
                || self.scheduler.ready_sandboxes(function.serving) > 0
            {
                self.rolling_out.insert(key.clone());
            }
        }
        self.functions.insert(key.clone(), function);
    }

    fn warm(&mut self, function: &Function, id: RevisionId) {
        let count = self.sandboxes_to_warm(function, id);
        if self.revisions[id].needs_proof && !self.is_awaited(function, id) {
            self.scheduler.verify(self.now, id, count);
        } else if self.scheduler.is_verifying(id) || !self.scheduler.is_warming(id) {
            self.scheduler.prewarm(self.now, id, count);
        }
    }

    /// Whether callers would gain by the revision's taking over soon.
    fn is_awaited(&self, function: &Function, id: RevisionId) -> bool {
        let (serving, next) = (&self.revisions[function.serving], &self.revisions[id]);
        let is_warm = self.scheduler.ready_sandboxes(function.serving) > 0;
        let may_mend = serving.failure.is_some() && next.failure.is_none();
        let has_calls = || {
            let overview = self.scheduler.overview(self.now, function.serving);
            overview.is_some_and(|it| it.waiting > 0)
        };
        (is_warm && (serving.calls > 0 || serving.revision.min_warm > 0)) || may_mend || has_calls()
    }

    fn sandboxes_to_warm(&self, function: &Function, id: RevisionId) -> usize {
        let deployed = &self.revisions[id];
        let held = self.scheduler.ready_sandboxes(function.serving);
        let in_doubt = deployed.needs_proof || deployed.failure.is_some();
        held.max(deployed.revision.min_warm as usize)
            .max(in_doubt.into())
    }

    fn may_take_over(&self, function: &Function, id: RevisionId) -> bool {
        let is_broken = |id| !self.revisions[id].started && self.failure(id).is_some();
        if self.revisions[id].started {
            return !self.scheduler.is_warming(id);
        }
        let needs_proof = self.revisions[id].needs_proof;
        if is_broken(function.serving) {
            // Nothing is lost, and callers should see the error of the latest edit.
            return !needs_proof || (!function.has_stable && is_broken(id));
        }
        !is_broken(id) && self.sandboxes_to_warm(function, id) == 0
    }
}

impl Function {
    pub(super) fn revisions(&self) -> impl DoubleEndedIterator<Item = RevisionId> {
        std::iter::once(self.serving).chain(self.successors.iter().copied())
    }
}
