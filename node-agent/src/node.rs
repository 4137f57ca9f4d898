//! One node: the scheduler, and the sandboxes that carry out its decisions.
//!
//! Whichever task has an event takes the lock, tells the scheduler and hands out
//! the resulting actions. Nothing under the lock waits for the kernel.

mod background;
mod borrowing;
mod dispatch;
mod in_flight;
mod inspect;
mod instance;
mod invoke;
mod joining;
mod launch;
mod lease;
mod legacy;
mod phase;
mod place;
mod pulls;
mod refusal;
mod reports;
mod rollout;
mod spill;
mod state;
mod tally;
mod tokens;
mod visit;
mod walls;

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use corelane_model::{NodePolicy, Rollout};
use corelane_sandbox::Runtime;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{self, Instant},
};

pub(crate) use self::phase::Unready;
use self::{pulls::Pulls, state::State};
use crate::sandboxes::cgroup_writer::CgroupWriter;
use crate::{
    common::buffers::Buffers, ingress::Server, mesh::Mesh, observe::Observer, resources::Resources,
};

/// How often stalled rollouts get another look.
const ROLLOUT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    runtime: Runtime,
    observer: Observer,
    buffers: Buffers,
    mesh: Mesh,

    pulls: Pulls,
    cgroup_writer: CgroupWriter,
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
        let origin = Instant::now();
        Self(Arc::new(Shared {
            state: Mutex::new(State::new(resources)),
            runtime,
            observer: Observer::new(origin),
            buffers: Buffers::default(),
            mesh,

            pulls: Pulls::default(),
            cgroup_writer: CgroupWriter::start(),
            tokens: Default::default(),
            server: OnceLock::new(),
            origin,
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
        self.0.observer.note_deleted(function);
    }

    /// Refuses the function's queued calls, and lets its running ones finish.
    pub(crate) fn withdraw(&self, function: &str) {
        self.update(|state| state.remove(function));
        self.0.tokens.forget(function);
        self.0.observer.log().forget(function);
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

    pub(crate) fn observer(&self) -> &Observer {
        &self.0.observer
    }

    pub(crate) fn mesh(&self) -> &Mesh {
        &self.0.mesh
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
        let writes = std::mem::take(&mut state.writes);
        #[cfg(feature = "stand-ins")]
        {
            let held = self.0.origin.elapsed() - state.now;
            state.time_locked += held;
        }
        drop(state);
        self.0.cgroup_writer.write(writes);
        outcome
    }
}
