//! One node: the scheduler, and the sandboxes that carry out its decisions.
//!
//! Whichever task has an event takes the lock, tells the scheduler and hands out
//! the resulting actions. Nothing under the lock waits for the kernel.

mod abroad;
mod background;
mod borrowing;
pub(crate) mod cpu_meter;
mod demand;
mod dispatch;
mod explain;
mod in_flight;
mod instance;
mod invoke;
mod launch;
mod lease;
mod legacy;
mod meter;
mod phase;
mod place;
mod pulls;
pub(crate) mod recorder;
mod refusal;
mod reports;
mod rollout;
mod snapshot;
mod spill;
mod state;
mod switches;
mod tally;
mod tokens;
mod visit;
mod walls;

use std::{
    sync::{Arc, OnceLock, Weak},
    time::{Duration, SystemTime},
};

use corelane_model::{NodePolicy, Rollout};
use corelane_proto::CallRecord;
use corelane_sandbox::Runtime;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{self, Instant},
};

use self::{abroad::Abroad, pulls::Pulls, state::State};
pub(crate) use self::{
    demand::Demand,
    explain::Found,
    phase::{Phase, Unready},
    recorder::{Recorder, Timeline},
};
use crate::{
    Resources,
    common::buffers::Buffers,
    ingress::Server,
    mesh::Mesh,
    observe::{
        function_log::FunctionLog,
        metrics::Metrics,
        recent::{Category, RecentCalls},
    },
};

/// How often stalled rollouts get another look.
const ROLLOUT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    runtime: Runtime,
    log: FunctionLog,
    recent: RecentCalls,
    buffers: Buffers,
    mesh: Mesh,
    metrics: Metrics,
    abroad: Abroad,
    pulls: Pulls,
    switchboard: switches::Switchboard,
    tokens: tokens::Tokens,
    /// It takes the calls that sandboxes make.
    server: OnceLock<Weak<Server>>,
    /// The scheduler's time zero.
    origin: Instant,
    timer_moved: Notify,
    background_begun: Notify,
    reports_changed: Notify,
}

impl Node {
    pub(crate) fn new(runtime: Runtime, resources: &Resources, mesh: Mesh) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State::new(resources)),
            runtime,
            log: FunctionLog::start(),
            recent: RecentCalls::default(),
            buffers: Buffers::default(),
            mesh,
            metrics: Metrics::default(),
            abroad: Abroad::default(),
            pulls: Pulls::default(),
            switchboard: switches::Switchboard::start(),
            tokens: Default::default(),
            server: OnceLock::new(),
            origin: Instant::now(),
            timer_moved: Notify::new(),
            background_begun: Notify::new(),
            reports_changed: Notify::new(),
        }))
    }

    pub(crate) fn attach(&self, server: &Arc<Server>) {
        let _ = self.0.server.set(Arc::downgrade(server));
    }

    pub async fn set_policy(&self, policy: NodePolicy) {
        let problems = self.raise_walls(&policy).await;
        self.update(|state| {
            state.problems = problems;
            state.set_policy(policy);
            state.review_admission();
            (self.0.buffers).follow_queue(state.max_queued_bytes(), state.policy.max_wait);
        });
    }

    /// Adds a function, or moves it towards other revisions.
    pub fn deploy(&self, function: &str, rollout: Rollout) {
        self.update(|state| state.deploy(function.into(), rollout));
    }

    /// For a function that was deleted.
    pub fn remove(&self, function: &str) {
        self.withdraw(function);
        (self.0.recent).note_deleted(function, self.0.origin.elapsed());
    }

    /// Refuses the function's queued calls, and lets its running ones finish.
    pub(crate) fn withdraw(&self, function: &str) {
        self.update(|state| state.remove(function));
        self.0.tokens.forget(function);
        self.0.log.forget(function);
    }

    pub fn functions(&self) -> Vec<String> {
        let state = self.0.state.lock();
        state.functions.keys().map(|key| key.to_string()).collect()
    }

    pub(crate) fn waiting_calls(&self) -> usize {
        self.0.state.lock().waiters.len()
    }

    pub(crate) fn buffers(&self) -> &Buffers {
        &self.0.buffers
    }

    pub(crate) fn log(&self) -> &FunctionLog {
        &self.0.log
    }

    pub(crate) fn mesh(&self) -> &Mesh {
        &self.0.mesh
    }

    /// The calls that ran here, of the functions that are `wanted`.
    pub(crate) async fn recent_calls(&self, wanted: impl Fn(&str) -> bool) -> Vec<CallRecord> {
        let (mut calls, epoch) = (Vec::new(), self.epoch());
        let deletions = self.0.recent.deletions();
        let reading = self.0.recent.read(Category::Runs, |record| {
            let is_told = wanted(&record.function) && !deletions.hide(record);
            calls.extend(is_told.then(|| record.export(epoch)));
        });
        reading.await;
        calls
    }

    /// The time of day at the scheduler's time zero.
    fn epoch(&self) -> SystemTime {
        SystemTime::now() - self.0.origin.elapsed()
    }

    /// Feeds in the events that no call or sandbox brings: time, and changes of cores.
    pub(crate) async fn keep_time(self, mut resources: Resources) {
        let mut rollouts = time::interval(ROLLOUT_INTERVAL);
        loop {
            let timer = self.0.state.lock().timer;
            let due = self.0.origin + timer.unwrap_or_default();
            tokio::select! {
                () = time::sleep_until(due), if timer.is_some() => self.update(|state| {
                    state.timer = None;
                    state.scheduler.handle_timeout(state.now);
                }),
                () = self.0.timer_moved.notified() => {}
                _ = rollouts.tick() => self.update(|state| {
                    state.advance_rollouts();
                    state.lend_idle_cores();
                    state.routing.directory.hang_up_idle();
                }),
                Ok(()) = resources.cores.changed() => {
                    let cores = resources.cores.borrow_and_update().clone();
                    self.update(|state| state.set_cores(cores));
                }
            }
        }
    }

    #[cfg(feature = "stand-ins")]
    pub(crate) fn time_locked(&self) -> Duration {
        self.0.state.lock().time_locked
    }

    /// Applies an event, and carries out what follows from it.
    fn update<T>(&self, event: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        state.now = self.0.origin.elapsed();
        let outcome = event(&mut state);
        state.dispatch(self);
        while state.spill_over(self) {
            state.dispatch(self);
        }
        state.reclaim_cores();
        state.follow_background();
        let timers = [
            state.scheduler.poll_timeout(),
            state.routing.spill.poll_timeout(),
        ];
        // A timer that fires early is harmless, so most calls need not touch it.
        if let Some(due) = timers.into_iter().flatten().min()
            && state.timer.is_none_or(|timer| due < timer)
        {
            state.timer = Some(due);
            self.0.timer_moved.notify_one();
        }
        if std::mem::take(&mut state.has_news) {
            self.0.reports_changed.notify_one();
        }
        let switches = std::mem::take(&mut state.switches);
        #[cfg(feature = "stand-ins")]
        {
            let held = self.0.origin.elapsed() - state.now;
            state.time_locked += held;
        }
        drop(state);
        self.0.switchboard.write(switches);
        outcome
    }
}
