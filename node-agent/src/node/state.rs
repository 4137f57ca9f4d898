//! All that the node's lock guards.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use corelane_model::{NodePolicy, Strategy};
use corelane_sandbox::CpuSet;
use corelane_scheduler::{
    CallId, Config, Placement, RevisionId, SandboxId, Scheduler, background::Background,
};
use slotmap::SecondaryMap;
use tokio::sync::watch;

use super::{
    borrowing::Borrower,
    dispatch::{Slot, Waiter},
    in_flight::Begun,
    legacy::Inheritance,
    rollout::{Deployed, Function},
    spill::Routing,
    walls::Problems,
};
use crate::sandboxes::cgroup_writer::CgroupWrites;
use crate::{
    common::phase::Phase,
    observe::{Histories, Tally},
    pod::Cores,
    resources::Resources,
};

pub(super) struct State {
    pub(super) scheduler: Scheduler,
    /// The time of the event in hand.
    pub(super) now: Duration,
    /// When the scheduler will next be told the time.
    pub(super) timer: Option<Duration>,
    pub(super) phase: watch::Sender<Phase>,
    pub(super) policy: NodePolicy,
    pub(super) problems: Problems,
    pub(super) cpus: Cpus,
    pub(super) functions: foldhash::HashMap<Arc<str>, Function>,
    pub(super) revisions: SecondaryMap<RevisionId, Deployed>,
    pub(super) sandboxes: SecondaryMap<SandboxId, Slot>,
    pub(super) histories: Histories,
    pub(super) borrowers: Vec<Borrower>,
    pub(super) background: Background,
    /// The sandboxes that the scheduler has given up, and that still have time to work. Oldest first.
    pub(super) delayed_stops: Vec<SandboxId>,
    pub(super) waiters: HashMap<CallId, Waiter>,
    pub(super) begun: SecondaryMap<CallId, Begun>,
    /// Functions with a revision that has yet to take over.
    pub(super) rolling_out: HashSet<Arc<str>>,
    /// Functions whose reports nobody has collected.
    pub(super) changed: HashSet<Arc<str>>,
    pub(super) has_news: bool,
    pub(super) writes: CgroupWrites,
    #[cfg(feature = "stand-ins")]
    pub(super) time_locked: Duration,
    pub(super) routing: Routing,
    pub(super) inheritance: Inheritance,
    pub(super) tally: Tally,

    pub(super) is_configured: bool,
    pub(super) has_been_ready: bool,
    /// When the node turns ready, however much is still warming.
    pub(super) ready_by: Duration,
    pub(super) resources: Resources,
}

impl State {
    pub(super) fn new(resources: &Resources) -> Self {
        let mut state = Self {
            scheduler: Scheduler::new(Config::default()),
            now: Duration::ZERO,
            timer: None,
            phase: watch::Sender::new(Phase::Unconfigured),
            policy: NodePolicy::default(),
            problems: Problems::default(),
            cpus: Cpus::new(resources.cores.borrow().clone()),
            functions: Default::default(),
            revisions: SecondaryMap::new(),
            sandboxes: SecondaryMap::new(),
            histories: Histories::default(),
            borrowers: Vec::new(),
            background: Background::default(),
            delayed_stops: Vec::new(),
            waiters: HashMap::new(),
            begun: SecondaryMap::new(),
            rolling_out: HashSet::new(),
            changed: HashSet::new(),
            has_news: false,
            writes: CgroupWrites::default(),
            #[cfg(feature = "stand-ins")]
            time_locked: Duration::ZERO,
            routing: Routing::new(),
            inheritance: Inheritance::default(),
            tally: Tally::default(),

            is_configured: false,
            has_been_ready: false,
            ready_by: Duration::MAX,
            resources: resources.clone(),
        };
        state.configure_scheduler();
        state
    }

    pub(super) fn set_policy(&mut self, policy: NodePolicy) {
        if policy == self.policy {
            return;
        }
        let old_pool = self.memory_pool();
        self.policy = policy;
        if self.memory_pool() != old_pool {
            self.changed.extend(self.functions.keys().cloned());
        }
        for id in self.sandboxes.keys().collect::<Vec<_>>() {
            self.replace_if_outdated(id);
        }
        self.refresh_peers();
        self.configure_scheduler();
    }

    pub(super) fn set_cores(&mut self, cores: Cores) {
        self.cpus = Cpus::new(cores);
        self.configure_scheduler();
        for slot in self.sandboxes.values() {
            slot.apply_placement(&self.cpus, &mut self.writes);
        }
    }

    fn configure_scheduler(&mut self) {
        let config = Config {
            strategy: self.policy.strategy,
            cores: self.cpus.count(),
            history_size: self.policy.history_size,
            fair_choice_window: self.policy.fair_choice_window,
            memory_pool: self.memory_pool(),
            max_calls: self.policy.max_calls,
            max_bytes: self.max_queued_bytes(),
            max_wait: self.policy.max_wait,
            tenant_memory: self.policy.namespace_memory.unwrap_or(u64::MAX),
            tenant_queue_percent: self.policy.namespace_queue_percent.unwrap_or(100),
            tenant_cores_percent: self.policy.namespace_cores_percent.unwrap_or(100),
            ..Config::default()
        };
        self.scheduler.set_config(self.now, config);
        self.has_news = true;
    }

    pub(super) fn memory_pool(&self) -> u64 {
        let wanted = self
            .policy
            .memory_pool
            .unwrap_or(self.resources.default_pool);
        wanted.min(self.resources.max_pool)
    }

    /// The queue must fit beside the pool, or a burst would meet the OOM killer and not a 429.
    pub(super) fn max_queued_bytes(&self) -> u64 {
        let unused = self.resources.max_pool - self.memory_pool();
        let room = (unused / 2).saturating_add(self.resources.queue_reserve);
        self.policy.max_bytes.min(room)
    }

    /// Whether a running call that uses no CPU keeps others waiting.
    pub(super) fn idle_cores_delay_calls(&self) -> bool {
        use Strategy::{Eect, Fc, Fifo, Rect, Sept};
        matches!(self.policy.strategy, Fifo | Sept | Eect | Rect | Fc) && !self.waiters.is_empty()
    }
}

/// Turns the scheduler's core numbers into the machine's CPUs.
pub(super) struct Cpus {
    pub(super) cores: Cores,
    each: Vec<CpuSet>,
    all: CpuSet,
}

impl Cpus {
    fn new(cores: Cores) -> Self {
        Self {
            each: cores.cpus.iter().copied().map(CpuSet::single).collect(),
            all: cores.cpus.iter().copied().collect(),
            cores,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.each.len()
    }

    pub(super) fn set(&self, placement: Placement) -> CpuSet {
        match placement {
            // A call on a core that was taken away finishes on one that remains.
            Placement::Core(index) => self.each[index % self.count()].clone(),
            Placement::Shared => self.all.clone(),
        }
    }

    pub(super) fn core(&self, placement: Placement) -> Option<u32> {
        match placement {
            Placement::Core(_) => self.set(placement).iter().next(),
            Placement::Shared => None,
        }
    }
}
