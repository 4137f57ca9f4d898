//! Every function of the node.

use std::{cell::OnceCell, collections::HashSet, mem, ops::Index, sync::Arc, time::Duration};

use corelane_model::{FunctionReport, Revision, Rollout};
use corelane_scheduler::{RevisionId, Scheduler};

use super::{
    revisions::{Deployed, Revisions},
    rollout::LocalRollout,
    warm_state::{WarmFunction, WarmState},
};
use crate::{
    common::error::{StartError, StartFailure},
    observe::{Observer, Series},
};

/// How long readiness waits for the sandboxes that the previous agent had.
const MAX_RESTORE_TIME: Duration = Duration::from_secs(60);

/// `I` is the runtime's image.
pub(crate) struct Functions<I> {
    by_key: foldhash::HashMap<Arc<str>, Function>,
    revisions: Revisions<I>,
    /// Those with a revision that has yet to take over.
    rolling_out: HashSet<Arc<str>>,
    /// Those whose reports nobody has collected.
    unreported: HashSet<Arc<str>>,
    has_changed: bool,
    /// The revisions that are being warmed as the previous agent had them.
    restoring: HashSet<RevisionId>,
    /// When readiness stops waiting for them.
    restore_by: Duration,
}

struct Function {
    rollout: LocalRollout,
    /// Set at its first call.
    series: OnceCell<Option<Arc<Series>>>,
}

impl<I> Index<RevisionId> for Functions<I> {
    type Output = Deployed<I>;

    fn index(&self, id: RevisionId) -> &Deployed<I> {
        &self.revisions[id]
    }
}

impl<I> Functions<I> {
    pub(crate) fn new(memory_pool: u64) -> Self {
        Self {
            by_key: Default::default(),
            revisions: Revisions::new(memory_pool),
            rolling_out: HashSet::new(),
            unreported: HashSet::new(),
            has_changed: false,
            restoring: HashSet::new(),
            restore_by: Duration::ZERO,
        }
    }

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.by_key.keys()
    }

    pub(crate) fn contains(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    /// `None` once it is retired.
    pub(crate) fn get(&self, id: RevisionId) -> Option<&Deployed<I>> {
        self.revisions.get(id)
    }

    pub(crate) fn revision_ids(&self) -> Vec<RevisionId> {
        self.revisions.ids()
    }

    pub(crate) fn revisions_of(&self, key: &str) -> Option<Vec<Arc<Revision>>> {
        let ids = self.by_key.get(key)?.rollout.revisions();
        Some(ids.map(|id| self[id].revision().clone()).collect())
    }

    /// The revision that takes the function's calls.
    pub(crate) fn serving(&self, key: &str) -> Option<RevisionId> {
        Some(self.by_key.get(key)?.rollout.serving())
    }

    /// The same, if the node may run it and has the memory for it.
    pub(crate) fn runnable(&self, key: &str) -> Option<RevisionId> {
        (self.serving(key)).filter(|&id| self.revisions.obstacle(id).is_none())
    }

    /// Our own copy of its name, and its metrics if it has its own.
    pub(crate) fn labels(
        &self,
        key: &str,
        observer: &Observer,
    ) -> Option<(&Arc<str>, Option<&Arc<Series>>)> {
        let (key, function) = self.by_key.get_key_value(key)?;
        let series = function.series.get_or_init(|| observer.series(key));
        Some((key, series.as_ref()))
    }

    // The configuration.

    /// Adds a function, or moves it towards other revisions.
    pub(crate) fn deploy(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        key: Arc<str>,
        wanted: Rollout,
        refusal: impl Fn(&Revision) -> Option<StartError>,
    ) {
        let (old, revisions) = (self.by_key.remove(&key), &mut self.revisions);
        let before = old.as_ref().map(|it| &it.rollout);
        let rollout = LocalRollout::new(now, scheduler, revisions, &key, before, wanted, refusal);
        if let Some(rollout) = rollout {
            let (serving, series) = (rollout.serving(), old.map(|it| it.series));
            let series = series.unwrap_or_default();
            self.by_key.insert(key, Function { rollout, series });
            self.note_change(now, scheduler, serving);
        }
    }

    pub(crate) fn remove(&mut self, now: Duration, scheduler: &mut Scheduler, key: &str) {
        if let Some(function) = self.by_key.remove(key) {
            (self.revisions).retire(now, scheduler, function.rollout.revisions());
            self.rolling_out.remove(key);
            self.unreported.remove(key);
        }
    }

    pub(crate) fn set_memory_pool(&mut self, bytes: u64) {
        if bytes != self.revisions.memory_pool() {
            self.revisions.set_memory_pool(bytes);
            self.unreported.extend(self.by_key.keys().cloned());
        }
    }

    /// Follows a change of what the node may run.
    pub(crate) fn review_refusals(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        refusal: impl Fn(&Revision) -> Option<StartError>,
    ) {
        for id in self.revisions.ids() {
            // Following up on one revision may retire another.
            let Some(deployed) = self.revisions.get_mut(id) else {
                continue;
            };
            if deployed.set_refusal(refusal(deployed.revision())) {
                if self.serving(self[id].key()) == Some(id) {
                    self.revisions.keep_warm(now, scheduler, id);
                }
                self.note_change(now, scheduler, id);
            }
        }
    }

    pub(crate) fn note_tokens(&mut self, now: Duration, key: &str) {
        let function = self.by_key.get(key).into_iter();
        for id in function.flat_map(|it| it.rollout.revisions()) {
            if let Some(deployed) = self.revisions.get_mut(id) {
                deployed.note_tokens(now);
            }
        }
    }

    // What becomes of revisions. One that is retired is ignored.

    pub(crate) fn note_image(&mut self, id: RevisionId, image: I) {
        if let Some(deployed) = self.revisions.get_mut(id) {
            deployed.set_image(image);
        }
    }

    pub(crate) fn note_started(&mut self, id: RevisionId) {
        if let Some(deployed) = self.revisions.get_mut(id) {
            deployed.note_started();
        }
    }

    pub(crate) fn note_failure(&mut self, now: Duration, id: RevisionId, failure: StartFailure) {
        if let Some(deployed) = self.revisions.get_mut(id) {
            deployed.note_failure(now, failure);
        }
    }

    pub(crate) fn note_call(&mut self, id: RevisionId) {
        if let Some(deployed) = self.revisions.get_mut(id) {
            deployed.note_call();
        }
    }

    /// Follows up on anything that happened to a revision or its sandboxes, once the scheduler
    /// knows of it too.
    pub(crate) fn note_change(&mut self, now: Duration, scheduler: &mut Scheduler, id: RevisionId) {
        if let Some(key) = self.get(id).map(|it| it.key().clone()) {
            self.advance(now, scheduler, &key);
            self.unreported.insert(key);
            self.has_changed = true;
        }
    }

    pub(crate) fn advance_rollouts(&mut self, now: Duration, scheduler: &mut Scheduler) {
        for key in mem::take(&mut self.rolling_out) {
            self.advance(now, scheduler, &key);
        }
    }

    fn advance(&mut self, now: Duration, scheduler: &mut Scheduler, key: &Arc<str>) {
        let Some(Function { rollout, .. }) = self.by_key.get_mut(key) else {
            return;
        };
        if rollout.switch(now, scheduler, &mut self.revisions) {
            self.unreported.insert(key.clone());
            self.has_changed = true;
        }
        if rollout.warm(now, scheduler, &self.revisions) {
            self.rolling_out.insert(key.clone());
        }
    }

    // Reports.

    /// Whether any function's report may have changed since this was last asked.
    pub(crate) fn take_changed(&mut self) -> bool {
        mem::take(&mut self.has_changed)
    }

    pub(crate) fn take_unreported(&mut self) -> Vec<String> {
        self.unreported.drain().map(|it| it.to_string()).collect()
    }

    pub(crate) fn report(&self, scheduler: &Scheduler, key: &str) -> Option<FunctionReport> {
        let rollout = &self.by_key.get(key)?.rollout;
        let serving = &self[rollout.serving()];
        let warm_sandboxes = scheduler.ready_sandboxes(rollout.serving());
        Some(FunctionReport {
            serving: Some(serving.revision().id.clone()),
            started: serving.has_started(),
            warm_sandboxes: warm_sandboxes.try_into().unwrap_or(u32::MAX),
            failure: (rollout.revisions().rev()).find_map(|id| self.revisions.failure_report(id)),
        })
    }

    // Warmth.

    /// One that readiness waits for. A broken or very slow function must not keep the node from
    /// serving the others, so `minWarm` counts only up to `min_warm_by`.
    pub(crate) fn warming(
        &self,
        now: Duration,
        scheduler: &Scheduler,
        min_warm_by: Duration,
    ) -> Option<&Arc<str>> {
        let is_awaited = |&id: &RevisionId| {
            let keeps_warm = self[id].revision().min_warm > 0 && now <= min_warm_by;
            let is_restoring = now <= self.restore_by && self.restoring.contains(&id);
            let wants_warmth = keeps_warm || is_restoring;
            wants_warmth && self[id].start_error().is_none() && scheduler.is_warming(id)
        };
        let mut serving = self.by_key.values().map(|it| it.rollout.serving());
        serving.find(is_awaited).map(|id| self[id].key())
    }

    /// Warms what the previous agent had warm, of the functions that there still are.
    pub(crate) fn restore(&mut self, now: Duration, scheduler: &mut Scheduler, state: WarmState) {
        let mut room = self.revisions.memory_pool();
        for (key, function) in state {
            let Some(id) = (self.serving(&key)).filter(|&id| self[id].refusal().is_none()) else {
                continue;
            };
            if let Some(estimates) = function.estimates {
                scheduler.import_estimates(now, id, estimates);
            }
            // The pool may have shrunk, and one function's warm-up would evict another's.
            let memory = self[id].revision().memory.max(1);
            let count = (function.warm_sandboxes as u64).min(room / memory);
            room -= count * memory;
            if count > 0 {
                scheduler.prewarm(now, id, count as usize);
                self.restoring.insert(id);
            }
        }
        self.restore_by = now + MAX_RESTORE_TIME;
    }

    /// `None` if there is nothing to tell the next agent of it.
    pub(crate) fn warm_state(&self, scheduler: &Scheduler, key: &str) -> Option<WarmFunction> {
        let id = self.serving(key)?;
        let function = WarmFunction {
            warm_sandboxes: scheduler.ready_sandboxes(id),
            estimates: scheduler.export_estimates(id),
        };
        (function.warm_sandboxes > 0 || function.estimates.is_some()).then_some(function)
    }
}
