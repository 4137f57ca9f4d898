//! The state machine. Each event updates the books, then `settle` takes every decision that has
//! become possible.

mod adaptive;
mod background;
mod calls;
mod chains;
mod dispatch;
mod estimates;
mod insight;
mod limits;
mod revisions;
mod sandboxes;
mod setbacks;
mod sharing;
mod shedding;
mod spill;
mod tenants;
mod warming;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use corelane_model::Strategy;
use slotmap::{SecondaryMap, SlotMap};

use self::adaptive::Adaptive;
use self::chains::Chains;
pub use self::insight::{Obstacle, Overview, Prospect, StopCause};
use self::limits::Limits;
use self::revisions::Revision;
use self::setbacks::Setbacks;
use self::sharing::Sharing;
use self::warming::Warming;
use crate::adaptive::turns::TenantId;
use crate::estimates::window::Window;
use crate::node::cores::Cores;
use crate::node::pool::Pool;
use crate::node::queue::Queue;
use crate::{Action, CallId, Config, Nanos, Refusal, RevisionId, SandboxId, nanos};

/// One node's queue, cores and sandboxes.
#[derive(Debug, Default)]
pub struct Scheduler {
    config: Config,
    now: Nanos,
    revisions: SlotMap<RevisionId, Revision>,
    window: Window,
    queue: Queue,
    cores: Cores,
    pool: Pool,
    stop_causes: SecondaryMap<SandboxId, StopCause>,
    /// The tenants that may have committed more than `tenant_memory`.
    overdrawn: BTreeSet<TenantId>,
    /// Whether the last dispatch left a call waiting for memory.
    is_short_of_memory: bool,
    warming: Warming,
    setbacks: Setbacks,
    limits: Limits,
    sharing: Sharing,
    chains: Chains,
    adaptive: Adaptive,
    actions: VecDeque<Action>,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        let mut scheduler = Self::default();
        scheduler.set_config(Duration::ZERO, config);
        scheduler
    }

    /// Running calls finish where they are, and lower queue limits bind only new arrivals.
    /// Back-offs end, as a new policy may be what a revision lacked.
    pub fn set_config(&mut self, now: Duration, config: Config) {
        self.advance(now);
        let old = std::mem::replace(&mut self.config, config);
        while let Some(sandbox) = self.pool.first_thawed() {
            self.freeze(sandbox);
        }
        self.cores.configure(config.cores, config.strategy.pins());
        self.window.length = nanos(config.fair_choice_window);
        if config.strategy != old.strategy {
            self.queue.rerank(config.strategy);
        }
        self.pool.weigh_victims(self.is_adaptive());
        if self.is_adaptive() {
            self.configure_adaptive();
        } else if old.strategy == Strategy::Adaptive {
            self.leave_adaptive();
        }
        for revision in self.revisions.values_mut() {
            revision.history.trim(config.history_size);
        }
        for revision in self.revisions.keys().collect::<Vec<_>>() {
            let tenant = self.revisions[revision].tenant;
            self.overdrawn.insert(tenant);
            self.relieve(tenant);
            self.queue.occupancy.touch(revision);
            self.review(revision);
        }
        self.end_back_offs(Nanos::MAX);
        self.settle();
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        self.advance(now);
        while let Some((due, call)) = self.next_expiry()
            && due <= self.now
        {
            self.refuse(call, Refusal::QueueTimeout);
        }
        while let Some((due, sandbox)) = self.next_freeze()
            && due <= self.now
        {
            self.freeze(sandbox);
        }
        self.wake_warming();
        self.end_back_offs(self.now);
        self.end_trials();
        self.stop_idle();
        self.review_jobs();
        self.settle();
    }

    /// Drain this after each event.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to call `handle_timeout`. Any event may change it, and an early call does no harm.
    /// It may lie in the past.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let expiry = self.next_expiry().map_or(Nanos::MAX, |(due, _)| due);
        let freeze = self.next_freeze().map_or(Nanos::MAX, |(due, _)| due);
        let retry = self.warming.next_wake().min(self.setbacks.next_wake());
        let lapse = self.limits.next_wake().min(self.chains.next_wake());
        let mut due = expiry.min(freeze).min(retry).min(lapse);
        if self.is_adaptive() {
            due = due.min(self.next_adaptive_wake());
        }
        (due < Nanos::MAX).then(|| Duration::from_nanos(due))
    }

    fn advance(&mut self, now: Duration) {
        self.now = self.now.max(nanos(now));
    }

    fn is_adaptive(&self) -> bool {
        self.config.strategy == Strategy::Adaptive
    }

    fn settle(&mut self) {
        self.plan_prewarms();
        self.evict_excess();
        self.launch_planned();
        self.unblock();
        self.is_short_of_memory = if self.is_adaptive() {
            self.dispatch_with_children()
        } else {
            self.serve_children(|_, _| true);
            self.dispatch()
        };
        if !self.is_short_of_memory {
            self.plan_min_warm();
        }
        self.launch_planned();
        if self.free_cold_children() {
            self.settle();
        }
    }

    fn next_expiry(&self) -> Option<(Nanos, CallId)> {
        let call = self.queue.oldest()?;
        let max_wait = nanos(self.config.max_wait);
        Some((self.queue[call].since.saturating_add(max_wait), call))
    }

    fn next_freeze(&self) -> Option<(Nanos, SandboxId)> {
        let sandbox = self.pool.first_thawed()?;
        let grace = nanos(self.config.idle_grace);
        Some((self.pool[sandbox].idle_since.saturating_add(grace), sandbox))
    }
}
