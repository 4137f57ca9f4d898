//! The revisions that the scheduler knows, and how each has fared on this node.

use std::{ops::Index, sync::Arc, time::Duration};

use corelane_model::{Failure, Revision, backoff::Backoff, stable_hash};
use corelane_scheduler::{RevisionId, RevisionSpec, Scheduler};
use slotmap::SecondaryMap;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::common::error::{StartError, StartFailure};

/// `I` is the runtime's image.
pub(super) struct Revisions<I> {
    all: SecondaryMap<RevisionId, Deployed<I>>,
    memory_pool: u64,
}

pub(crate) struct Deployed<I> {
    key: Arc<str>,
    revision: Arc<Revision>,
    tenant: u64,
    image: Option<I>,
    /// Whether a sandbox of it has ever become ready here.
    has_started: bool,
    /// How many calls it has begun.
    calls: u64,
    /// Why its last start failed.
    failure: Option<StartFailure>,
    /// Why the node may not run it at all.
    refusal: Option<StartError>,
    /// Fires when the revision is dropped, to abort its starts.
    retired: DropGuard,
    backoff: Backoff,
    /// When a rollout may try it again.
    retry_at: Duration,
}

impl<I> Index<RevisionId> for Revisions<I> {
    type Output = Deployed<I>;

    fn index(&self, id: RevisionId) -> &Deployed<I> {
        &self.all[id]
    }
}

impl<I> Revisions<I> {
    pub(super) fn new(memory_pool: u64) -> Self {
        let all = SecondaryMap::new();
        Self { all, memory_pool }
    }

    pub(super) fn get(&self, id: RevisionId) -> Option<&Deployed<I>> {
        self.all.get(id)
    }

    pub(super) fn get_mut(&mut self, id: RevisionId) -> Option<&mut Deployed<I>> {
        self.all.get_mut(id)
    }

    pub(super) fn ids(&self) -> Vec<RevisionId> {
        self.all.keys().collect()
    }

    pub(super) fn memory_pool(&self) -> u64 {
        self.memory_pool
    }

    pub(super) fn set_memory_pool(&mut self, bytes: u64) {
        self.memory_pool = bytes;
    }

    pub(super) fn add(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        key: &Arc<str>,
        revision: Revision,
        refusal: Option<StartError>,
    ) -> RevisionId {
        let tenant = stable_hash(&revision.namespace);
        let spec = RevisionSpec {
            memory: revision.memory,
            min_warm: 0,
            tenant,
            pausable: revision.pausable,
            name: stable_hash(key),
            max_sandboxes: revision.max_sandboxes,
            idle_timeout: revision.idle_timeout,
            concurrency: revision.concurrency,
            may_call: true,
        };
        let id = scheduler.add_revision(now, spec);
        let deployed = Deployed {
            key: key.clone(),
            revision: Arc::new(revision),
            tenant,
            image: None,
            has_started: false,
            calls: 0,
            failure: None,
            refusal,
            retired: CancellationToken::new().drop_guard(),
            backoff: Backoff::default(),
            retry_at: now,
        };
        self.all.insert(id, deployed);
        id
    }

    /// Limits may change without making a new revision.
    pub(super) fn set_limits(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        id: RevisionId,
        revision: Revision,
    ) {
        scheduler.set_pausable(now, id, revision.pausable);
        scheduler.set_limits(now, id, revision.max_sandboxes, revision.idle_timeout);
        self.all[id].revision = Arc::new(revision);
    }

    pub(super) fn keep_warm(&self, now: Duration, scheduler: &mut Scheduler, id: RevisionId) {
        let min_warm = match self[id].refusal {
            Some(_) => 0,
            None => self[id].revision.min_warm as usize,
        };
        scheduler.set_min_warm(now, id, min_warm);
    }

    /// Its queued calls go to `next`.
    pub(super) fn replace(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        old: RevisionId,
        next: RevisionId,
    ) {
        scheduler.replace_revision(now, old, next);
        self.all.remove(old);
    }

    /// Their queued calls are refused.
    pub(super) fn retire(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        ids: impl IntoIterator<Item = RevisionId>,
    ) {
        for id in ids {
            scheduler.remove_revision(now, id);
            self.all.remove(id);
        }
    }

    /// Why no start of it can succeed, if none can.
    pub(super) fn obstacle(&self, id: RevisionId) -> Option<StartError> {
        let (memory, pool) = (self[id].revision.memory, self.memory_pool);
        let too_large = (memory > pool).then_some(StartError::ExceedsPool { memory, pool });
        self[id].refusal.clone().or(too_large)
    }

    /// Whether it has never started here, and there is a reason for that.
    pub(super) fn is_broken(&self, id: RevisionId) -> bool {
        !self[id].has_started && (self[id].failure.is_some() || self.obstacle(id).is_some())
    }

    pub(super) fn failure_report(&self, id: RevisionId) -> Option<Failure> {
        let lasting = self.obstacle(id).map(StartFailure::from);
        let failure = lasting.as_ref().or(self[id].failure.as_ref())?;
        let mut message = failure.error.to_string();
        if !failure.output.is_empty() {
            message += "; its log ends:\n";
            message += &failure.output.join("\n");
        }
        Some(Failure {
            revision: self[id].revision.id.clone(),
            reason: failure.error.reason(),
            message,
        })
    }
}

impl<I> Deployed<I> {
    /// Its function's `namespace/name`.
    pub(crate) fn key(&self) -> &Arc<str> {
        &self.key
    }

    pub(crate) fn revision(&self) -> &Arc<Revision> {
        &self.revision
    }

    /// The scheduler's number for its namespace.
    pub(crate) fn tenant(&self) -> u64 {
        self.tenant
    }

    pub(crate) fn image(&self) -> Option<&I> {
        self.image.as_ref()
    }

    pub(crate) fn calls(&self) -> u64 {
        self.calls
    }

    pub(crate) fn refusal(&self) -> Option<&StartError> {
        self.refusal.as_ref()
    }

    /// Why its last start failed, if it did.
    pub(crate) fn start_error(&self) -> Option<&StartError> {
        self.failure.as_ref().map(|it| &it.error)
    }

    pub(crate) fn retired(&self) -> CancellationToken {
        self.retired.token().clone()
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    pub(super) fn may_be_tried(&self, now: Duration) -> bool {
        now >= self.retry_at && self.refusal.is_none()
    }

    pub(super) fn set_image(&mut self, image: I) {
        self.image = Some(image);
    }

    /// Says whether that is a change.
    pub(super) fn set_refusal(&mut self, refusal: Option<StartError>) -> bool {
        std::mem::replace(&mut self.refusal, refusal) != self.refusal
    }

    pub(super) fn note_call(&mut self) {
        self.calls += 1;
    }

    pub(super) fn note_started(&mut self) {
        (self.has_started, self.failure) = (true, None);
    }

    pub(super) fn note_failure(&mut self, now: Duration, failure: StartFailure) {
        tracing::warn!("{}: {}", self.key, failure.error);
        self.failure = Some(failure);
        self.retry_at = now + self.backoff.fail();
    }

    /// A start that failed for want of a token need not wait out its delay.
    pub(super) fn note_tokens(&mut self, now: Duration) {
        if let Some(StartError::NoToken(_)) = self.start_error() {
            (self.retry_at, self.backoff) = (now, Backoff::default());
        }
    }
}
