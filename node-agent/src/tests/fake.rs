//! A runtime whose sandboxes are only timers.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use corelane_model::{ContainerRuntime, EgressPolicy, Revision, TokenMount};
use corelane_sandbox::{CpuSet, Exit, ImageRequest, Log, State};
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{SetOnce, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    common::error::StartError,
    embedded::{Body, Call, Fault, Head, Plan, Runtime, Sandbox, StartFailure},
};

/// Sandboxes work in steps of this length.
pub(super) const STEP: Duration = Duration::from_millis(10);
pub(super) const START_TIME: Duration = Duration::from_millis(200);
pub(super) const TERMINATED: u32 = 143;
pub(super) const KILLED: u32 = 137;

/// An image's name says how it behaves: `missing` cannot be pulled, `hanging` is never created,
/// and `crashing` exits before it is ready.
#[derive(Clone, Default)]
pub(super) struct Fake(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// In the order that they started, each with the node's handle on it.
    processes: Mutex<Vec<(Arc<Process>, Weak<()>)>>,
    requests: Mutex<Vec<String>>,
    is_broken: AtomicBool,
}

pub(super) struct Process {
    revision: Arc<Revision>,
    state: watch::Sender<State>,
    cpu: Mutex<Duration>,
    exit: SetOnce<Exit>,
    /// It has died, and nothing has shown that yet.
    is_secretly_dead: AtomicBool,
    is_removed: AtomicBool,
}

/// It answers with its revision's id. By its path, a request may also ask it to:
///
/// - `/work/MS`: compute for that long first
/// - `/stream/MS`: send its head, and then compute for that long
/// - `/crash` or `/oom`: die
pub(super) struct FakeSandbox {
    process: Arc<Process>,
    runtime: Fake,
    _handle: Arc<()>,
}

pub(super) struct FakeBody {
    process: Arc<Process>,
    work_left: Duration,
    payload: Option<Bytes>,
}

impl Fake {
    pub(super) fn processes(&self) -> Vec<Arc<Process>> {
        let processes = self.0.processes.lock();
        processes.iter().map(|(it, _)| it.clone()).collect()
    }

    /// The paths that have reached a sandbox, in order.
    pub(super) fn requests(&self) -> Vec<String> {
        self.0.requests.lock().clone()
    }

    /// Whether every sandbox has been removed, and the node has let go of it.
    pub(super) fn is_empty(&self) -> bool {
        let processes = self.0.processes.lock();
        (processes.iter()).all(|(it, held)| it.is_removed.load(Relaxed) && held.strong_count() == 0)
    }

    /// While it is, every check of a container runtime fails.
    pub(super) fn set_broken(&self, is_broken: bool) {
        self.0.is_broken.store(is_broken, Relaxed);
    }
}

impl Process {
    pub(super) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(super) fn exit_code(&self) -> Option<u32> {
        self.exit.get().map(|it| it.code)
    }

    pub(super) fn die(&self, code: u32, out_of_memory: bool) {
        let _ = self.exit.set(Exit {
            code,
            out_of_memory,
        });
    }

    pub(super) fn die_secretly(&self) {
        self.is_secretly_dead.store(true, Relaxed);
    }

    /// Counts `left` down while it is not frozen.
    async fn work(&self, left: &mut Duration) -> Result<(), Fault> {
        let mut state = self.state.subscribe();
        let working = async {
            while !left.is_zero() {
                let _ = state.wait_for(|it| *it != State::Frozen).await;
                sleep(STEP).await;
                *self.cpu.lock() += STEP;
                *left = left.saturating_sub(STEP);
            }
        };
        tokio::select! {
            biased;
            _ = self.exit.wait() => Err(Fault::Broken("connection closed".to_owned())),
            () = working => Ok(()),
        }
    }
}

impl Runtime for Fake {
    type Image = String;
    type Sandbox = FakeSandbox;

    async fn pull(&self, request: ImageRequest) -> Result<String, String> {
        match &*request.reference {
            "missing" => Err("not found".to_owned()),
            _ => Ok(request.reference),
        }
    }

    fn asks_for_root(image: &String) -> bool {
        image == "root"
    }

    async fn start(&self, image: &String, plan: Plan) -> Result<FakeSandbox, String> {
        if image == "hanging" {
            std::future::pending::<()>().await;
        }
        let process = Arc::new(Process {
            revision: plan.revision,
            state: watch::Sender::new(State::Running(plan.cpus)),
            cpu: Mutex::default(),
            exit: SetOnce::new(),
            is_secretly_dead: false.into(),
            is_removed: false.into(),
        });
        let handle = Arc::new(());
        (self.0.processes.lock()).push((process.clone(), Arc::downgrade(&handle)));
        Ok(FakeSandbox {
            process,
            runtime: self.clone(),
            _handle: handle,
        })
    }

    fn precreate(&self, _: &String, _: Plan, _: CancellationToken) {}

    async fn stalled(&self) {
        std::future::pending().await
    }

    async fn check(&self, _: Option<&ContainerRuntime>, _: CpuSet) -> Result<(), String> {
        match self.0.is_broken.load(Relaxed) {
            true => Err("it is not installed".to_owned()),
            false => Ok(()),
        }
    }

    async fn set_egress(&self, _: EgressPolicy) -> Result<(), String> {
        Ok(())
    }

    async fn retry_egress(&self) -> Result<(), String> {
        Ok(())
    }

    async fn shutdown(&self) {
        self.processes().iter().for_each(|it| it.die(KILLED, false));
    }
}

impl Sandbox for FakeSandbox {
    type Body = FakeBody;

    async fn ready(&self, _: Instant) -> Result<(), StartFailure> {
        sleep(START_TIME).await;
        if self.process.revision.image == "crashing" {
            self.process.die(1, false);
            return Err(StartError::Failed("it exited".to_owned()).into());
        }
        Ok(())
    }

    fn take_outbound_listener(&self) -> Option<TcpListener> {
        None
    }

    async fn write_token(&self, _: &TokenMount, _: &str) -> Result<(), String> {
        Ok(())
    }

    async fn wake(&self) -> bool {
        assert_ne!(self.process.state(), State::Frozen, "called while frozen");
        !self.has_exited() && !self.process.is_secretly_dead.load(Relaxed)
    }

    async fn send(&self, call: Box<Call>, _: Duration) -> Result<(Head, FakeBody), Fault> {
        let path = call.request.uri().path();
        self.runtime.0.requests.lock().push(path.to_owned());
        let time = |prefix| {
            path.strip_prefix(prefix)
                .map_or(0, |it| it.parse().unwrap())
        };
        let [mut before, after] = ["/work/", "/stream/"].map(time).map(Duration::from_millis);
        match path {
            "/crash" => self.process.die(1, false),
            "/oom" => self.process.die(KILLED, true),
            _ => {}
        }
        self.process.work(&mut before).await?;
        let head = Head {
            status: StatusCode::OK,
            headers: HeaderMap::new(),
        };
        let body = FakeBody {
            process: self.process.clone(),
            work_left: after,
            payload: Some(self.process.revision.id.clone().into()),
        };
        Ok((head, body))
    }

    fn is_broken_after(&self, _: &Head) -> bool {
        false
    }

    fn unfinished(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    async fn wait_until_idle(&self) {}

    /// It takes effect at once, since the paused clock would not wait for the writer's thread.
    fn want(&self, state: State) -> bool {
        self.process.state.send_replace(state);
        false
    }

    fn settle(&self) -> io::Result<()> {
        Ok(())
    }

    fn can_throttle(&self) -> bool {
        true
    }

    fn cpu_time(&self) -> io::Result<Duration> {
        Ok(*self.process.cpu.lock())
    }

    fn cpu_delay(&self) -> io::Result<Duration> {
        Ok(Duration::ZERO)
    }

    fn switch_log(&self, _: Log, _: bool) {}

    fn log_notice(&self, _: &str) {}

    fn last_log_lines(&self) -> Vec<String> {
        let secrets = self.process.revision.secret_values.iter();
        secrets
            .map(|it| format!("cannot log in with {it}"))
            .collect()
    }

    async fn stopped(&self) {
        self.exited().await;
    }

    async fn exited(&self) -> Exit {
        *self.process.exit.wait().await
    }

    fn has_exited(&self) -> bool {
        self.process.exit.initialized()
    }

    async fn kill(&self) {
        self.process.die(KILLED, false);
    }

    async fn stop(&self) {
        self.process.die(TERMINATED, false);
    }

    async fn remove(&self) {
        self.process.is_removed.store(true, Relaxed);
    }
}

impl Body for FakeBody {
    fn is_whole(&self) -> bool {
        self.payload.is_none()
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        self.process.work(&mut self.work_left).await?;
        Ok(self.payload.take())
    }

    fn close(self) -> Option<BoxFuture<'static, ()>> {
        None
    }
}
