//! One node: the scheduler, and the parts that carry out its decisions, under one lock.
//!
//! Whichever task has an event takes the lock and applies it to the [`State`]. Nothing under the
//! lock waits for the kernel: cgroup writes and slow work follow once it is free.

mod call_table;
mod forwarding;
mod inspector;
mod peers;
mod readiness;
mod state;
mod timers;

use std::{sync::Arc, time::Duration};

use corelane_model::{ContainerRuntime, NodePolicy, Revision, Rollout, Token};
use corelane_sandbox::CredentialProviders;
use corelane_scheduler::{CallKey, Placement, SandboxId};
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{Notify, mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep},
};

use self::{
    call_table::VerdictSender,
    inspector::Inspector,
    peers::Peers,
    state::{State, Task},
};
pub(crate) use self::{
    call_table::{Arrival, Assignment, Entry, Position, Release, Verdict, Work},
    readiness::Unready,
};
use crate::{
    common::{buffers::Buffers, error::CallError, phase::Phase},
    functions::{Pulls, Tokens, warm_state::WarmState},
    mesh::Mesh,
    observe::{Observer, Timeline},
    resources::Resources,
    sandboxes::{CgroupWriter, Containerd, Event, Outbound, Owner, Runtime},
};

/// How often a node that is stopping looks whether its work is done.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Node<R: Runtime = Containerd>(Arc<Shared<R>>);

struct Shared<R: Runtime> {
    state: Mutex<State<R>>,
    /// The scheduler's time zero.
    origin: Instant,
    runtime: R,
    cgroup_writer: CgroupWriter<R::Sandbox>,
    pulls: Pulls,
    tokens: Tokens,
    buffers: Buffers,
    mesh: Mesh,
    observer: Observer,
    outbound: mpsc::UnboundedSender<Outbound>,
    timer_moved: Notify,
    window_opened: Notify,
    reports_changed: Notify,
}

impl<R: Runtime> Clone for Node<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Runtime> Node<R> {
    /// It keeps time until the tasks are dropped. Each sandbox's port is sent to `outbound`.
    pub(crate) fn start(
        runtime: R,
        resources: Resources,
        mesh: Mesh,
        outbound: mpsc::UnboundedSender<Outbound>,
    ) -> (Self, JoinSet<()>) {
        let (origin, cores) = (Instant::now(), resources.cores().clone());
        let observer = Observer::new(origin);
        let node = Self(Arc::new(Shared {
            state: Mutex::new(State::new(resources, observer.clone())),
            origin,
            runtime,
            cgroup_writer: CgroupWriter::start(),
            pulls: Pulls::default(),
            tokens: Tokens::default(),
            buffers: Buffers::default(),
            mesh,
            observer,
            outbound,
            timer_moved: Notify::new(),
            window_opened: Notify::new(),
            reports_changed: Notify::new(),
        }));
        let tasks = timers::spawn(&node, cores);
        (node, tasks)
    }

    // The lock.

    /// Applies an event, and carries out what follows from it.
    fn update<T>(&self, event: impl FnOnce(&mut State<R>) -> T) -> T {
        let mut state = self.lock();
        let now = self.now();
        let (outcome, effects) = state.apply(now, event);
        self.0.runtime.note_lock_time(|| self.now() - now);
        drop(state);
        self.0.cgroup_writer.write(effects.cgroup_writes);
        effects.tasks.into_iter().for_each(|task| self.spawn(task));
        let signals = [
            (effects.timer_moved, &self.0.timer_moved),
            (effects.window_opened, &self.0.window_opened),
            (effects.reports_changed, &self.0.reports_changed),
        ];
        for (_, signal) in signals.into_iter().filter(|(is_due, _)| *is_due) {
            signal.notify_one();
        }
        outcome
    }

    /// For whatever the scheduler need not hear of.
    fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.0.state.lock()
    }

    fn spawn(&self, task: Task<R>) {
        let node = self.clone();
        match task {
            Task::Pull(id, revision, retired) => tokio::spawn(async move {
                if let Some(image) = retired.run_until_cancelled(node.pull(&revision)).await {
                    node.update(|state| state.handle_image(id, image));
                }
            }),
            Task::Launch(launch) => tokio::spawn(async move {
                launch.run(&node.0.runtime, &node.0.tokens, &node).await;
            }),
            Task::Measure(id, call, instance) => tokio::spawn(async move {
                // It fails only for a sandbox that has died, whose call is about to end.
                if let Some(usage) = instance.measure() {
                    node.update(|state| state.handle_usage(id, call, usage));
                }
            }),
            Task::Offer(exchange) => tokio::spawn(async move {
                node.peers().offer(exchange).await;
            }),
        };
    }

    async fn pull(&self, revision: &Revision) -> Result<R::Image, String> {
        let pulling = async {
            let request = self.0.pulls.request(self.lock().policy(), revision);
            self.0.runtime.pull(request).await
        };
        self.0.pulls.limit(&revision.namespace, pulling).await
    }

    // Its parts.

    /// On the scheduler's clock.
    pub(crate) fn now(&self) -> Duration {
        self.0.origin.elapsed()
    }

    pub(crate) fn instant(&self, time: Duration) -> Instant {
        self.0.origin + time
    }

    pub(crate) fn runtime(&self) -> &R {
        &self.0.runtime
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

    pub(crate) fn peers(&self) -> Peers<'_, R> {
        Peers(self)
    }

    pub(crate) fn inspect(&self) -> Inspector<'_, R> {
        Inspector(self)
    }

    // The steps of a call, which `calls` takes in order.

    /// Gives the timeline its function's name and metrics, as `enqueue` does too.
    pub(crate) fn label(&self, timeline: &mut Timeline, function: &str) {
        self.lock().label(timeline, function);
    }

    /// Gives where the call waits, and the policy's `queue.maxWait`. If a sandbox and a core are
    /// free, its verdict is sent before this returns.
    pub(crate) fn enqueue(
        &self,
        timeline: &mut Timeline,
        arrival: &Arrival,
        sender: VerdictSender<R::Sandbox>,
    ) -> Result<(Position, Duration), CallError> {
        self.update(|state| {
            let position = state.enqueue(timeline, arrival, sender)?;
            Ok((position, state.policy().max_wait))
        })
    }

    pub(crate) fn set_deadline(&self, call: CallKey, deadline: Instant) {
        let deadline = deadline - self.0.origin;
        self.update(|state| state.scheduler.set_deadline(call, deadline));
    }

    /// For a caller that leaves before it has heard its verdict.
    pub(crate) fn cancel(&self, position: Position) {
        self.update(|state| state.cancel(position));
    }

    /// For a caller that leaves while its call runs. That runs on, at a lower rank.
    pub(crate) fn abandon(&self, call: CallKey) {
        self.update(|state| state.scheduler.handle_abandoned(state.now(), call));
    }

    /// Lets no more calls into a running call's sandbox, and says whether it is alone there.
    pub(crate) fn make_exclusive(&self, call: CallKey) -> bool {
        self.update(|state| state.scheduler.make_exclusive(state.now(), call))
    }

    pub(crate) fn release(&self, release: Release) {
        self.update(|state| state.release(release));
    }

    // The configuration.

    pub async fn set_policy(&self, policy: NodePolicy) {
        let egress = self.0.runtime.set_egress(policy.egress.clone()).await;
        let egress = egress.inspect_err(|error| tracing::error!("cannot apply egress: {error}"));
        let runtime = policy.runtime.as_ref();
        let is_checked = self.lock().isolation.has_checked(runtime);
        let check = match is_checked {
            true => None,
            false => Some(self.check(runtime).await),
        };
        let problem = self.update(|state| {
            state.note_egress(egress);
            if let Some(check) = check {
                state.isolation.note_check(policy.runtime.clone(), check);
            }
            state.set_policy(policy);
            (self.0.buffers).follow_queue(state.max_queued_bytes(), state.policy().max_wait);
            state.isolation.runtime_problem().map(String::from)
        });
        if let Some(problem) = problem {
            tracing::error!("no function will start: {problem}");
        }
    }

    async fn check(&self, runtime: Option<&ContainerRuntime>) -> Result<(), String> {
        let cpus = self.lock().sandboxes.cpus().set(Placement::Shared);
        self.0.runtime.check(runtime, cpus).await
    }

    /// Call it once, before any function is deployed.
    pub fn use_credential_providers(&self, providers: Option<CredentialProviders>) {
        if let Some(providers) = providers {
            self.0.pulls.use_providers(providers);
        }
    }

    /// Call it before the node is configured.
    pub(crate) fn set_warm_state(&self, state: WarmState) {
        self.lock().set_warm_state(state);
    }

    /// Adds a function, or moves it towards other revisions.
    pub fn deploy(&self, function: &str, rollout: Rollout) {
        self.update(|state| state.deploy(function.into(), rollout));
    }

    pub(crate) fn set_tokens(&self, function: &str, tokens: Vec<Token>, more_coming: bool) {
        let has_any = !tokens.is_empty();
        self.0.tokens.set(function, tokens, more_coming);
        if has_any {
            self.update(|state| state.functions.note_tokens(state.now(), function));
        }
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
        let state = self.lock();
        state.functions.keys().map(|key| key.to_string()).collect()
    }

    /// Waits for any report to change, and names the functions whose reports may have.
    pub(crate) async fn changed_functions(&self) -> Vec<String> {
        self.0.reports_changed.notified().await;
        self.lock().functions.take_unreported()
    }

    // Its phases.

    pub(crate) fn phase(&self) -> watch::Receiver<Phase> {
        self.lock().readiness.subscribe()
    }

    /// Says that the first full configuration is in.
    pub fn mark_configured(&self) {
        self.update(State::mark_configured);
    }

    /// Turns unready, and forwards every call that a peer takes.
    pub(crate) fn drain(&self) {
        self.update(|state| state.readiness.drain());
    }

    /// Has every connection closed once it has had its answers.
    pub(crate) fn close(&self) {
        self.update(|state| state.readiness.advance(Phase::Closing));
    }

    /// Returns once the port is closed, and for this long there has been no work.
    pub(crate) async fn idle_once_closed(&self, time: Duration) {
        Phase::reached(&mut self.phase(), Phase::Closing).await;
        let mut since = Instant::now();
        while since.elapsed() < time {
            sleep(IDLE_POLL_INTERVAL).await;
            if self.has_calls() || self.has_open_windows() {
                since = Instant::now();
            }
        }
    }

    /// Waits for what goes on with no caller: abandoned calls, and work after replies.
    pub(crate) async fn finish_work(&self) {
        while self.has_calls() {
            sleep(IDLE_POLL_INTERVAL).await;
        }
        if self.has_open_windows() {
            tracing::info!("finishing work after replies; a second signal stops at once");
        }
        while self.has_calls() || self.has_open_windows() {
            sleep(IDLE_POLL_INTERVAL).await;
        }
    }

    fn has_calls(&self) -> bool {
        let state = self.lock();
        !state.calls.is_empty() || self.0.mesh.has_forwarded_calls()
    }

    fn has_open_windows(&self) -> bool {
        self.lock().sandboxes.has_open_windows()
    }

    /// Refuses the queued calls, and ends every sandbox.
    pub(crate) async fn stop(&self) {
        self.update(|state| state.readiness.advance(Phase::Stopped));
        for function in self.functions() {
            self.remove(&function);
        }
        self.0.runtime.shutdown().await;
        self.0.observer.log().flush();
    }
}

impl Node {
    /// Looks a tag up for the operator, which lacks the node's credentials.
    pub(crate) async fn look_up(&self, revision: &Revision) -> Result<String, String> {
        let request = self.0.pulls.request(self.lock().policy(), revision);
        let providers = (request.providers).ok_or("its agent was given no credential providers")?;
        // The operator has not seen the registry prove that it holds the image. So it must be
        // one that the node's own configuration trusts.
        providers.vouch_for(&revision.image).await?;
        let image = self.pull(revision).await?;
        Ok(image.digest().ok_or("it is in no registry")?.to_owned())
    }
}

impl<R: Runtime> Owner<R::Sandbox> for Node<R> {
    fn report(&self, id: SandboxId, event: Event<R::Sandbox>) {
        self.update(|state| state.handle_sandbox(id, event));
    }

    fn will_start_again(&self, id: SandboxId) -> bool {
        self.lock().has_been_useful(id)
    }

    fn serve_outbound(&self, outbound: Outbound) {
        // With nobody to serve it, the port closes.
        let _ = self.0.outbound.send(outbound);
    }
}
