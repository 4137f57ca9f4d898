//! The node's core on a fake runtime, with the clock paused.

mod calls;
mod failures;
mod fake;
mod forwarding;
mod lifecycle;
mod rollouts;

use std::time::Duration;

use bytes::Bytes;
use corelane_model::{FunctionReport, NodePolicy, Revision, Rollout, Strategy};
use http::Request;
use http_body_util::Full;
use tokio::{
    runtime::Handle,
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};

use self::fake::Fake;
use crate::{
    common::{
        call::{Call, CallId, Delivery, Reply},
        error::CallError,
        phase::Phase,
    },
    embedded,
    node::Node,
    observe::Demand,
    resources::Resources,
};

const MEMORY: u64 = 128 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The first revision of `test/NAME`.
fn function(name: &str) -> Revision {
    Revision {
        id: "v1".to_owned(),
        namespace: "test".to_owned(),
        name: name.to_owned(),
        image: "sound".to_owned(),
        memory: MEMORY,
        timeout: TIMEOUT,
        startup_timeout: Duration::from_secs(10),
        concurrency: 1,
        pausable: true,
        ..Revision::default()
    }
}

fn policy(strategy: Strategy) -> NodePolicy {
    NodePolicy {
        strategy,
        ..NodePolicy::default()
    }
}

/// See [`fake::FakeSandbox`] for the paths.
fn call(name: &str, path: &str) -> Box<Call> {
    let request = Request::post(path).body(Full::new(Bytes::new())).unwrap();
    let key = format!("test/{name}");
    Call::new(CallId::new(), key, request, None, Delivery::Whole).unwrap()
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            sleep(fake::STEP).await;
        }
    };
    let met = timeout(Duration::from_mins(10), waiting).await;
    met.expect("the condition never held");
}

/// A node of one core, with memory for four sandboxes.
struct TestNode {
    node: Node<Fake>,
    runtime: Fake,
    timers: JoinSet<()>,
}

impl TestNode {
    fn unconfigured() -> Self {
        let runtime = Fake::default();
        let resources = Resources::fixed(vec![0], 4 * MEMORY);
        let (node, timers) = embedded::start(runtime.clone(), resources);
        Self {
            node,
            runtime,
            timers,
        }
    }

    async fn configure(&self, policy: NodePolicy, functions: impl IntoIterator<Item = Revision>) {
        self.node.set_policy(policy).await;
        for revision in functions {
            self.deploy(revision, None);
        }
        self.node.mark_configured();
    }

    async fn start(policy: NodePolicy, functions: impl IntoIterator<Item = Revision>) -> Self {
        let test = Self::unconfigured();
        test.configure(policy, functions).await;
        until(|| test.phase() == Phase::Ready).await;
        test
    }

    fn deploy(&self, stable: Revision, candidate: Option<Revision>) {
        let (key, stable) = (stable.key(), Some(stable));
        self.node.deploy(&key, Rollout { stable, candidate });
    }

    /// Aborting the task is a caller that leaves.
    fn send(&self, call: Box<Call>) -> JoinHandle<Result<Reply, CallError>> {
        let node = self.node.clone();
        tokio::spawn(async move { Ok(crate::calls::invoke(&node, call).await?.0) })
    }

    /// Returns once the function has the request.
    async fn begin(&self, name: &str, path: &str) -> JoinHandle<Result<Reply, CallError>> {
        let before = self.runtime.requests().len();
        let caller = self.send(call(name, path));
        until(|| self.runtime.requests().len() > before).await;
        caller
    }

    /// Returns once the call is in the queue.
    async fn queue(&self, name: &str, path: &str) -> JoinHandle<Result<Reply, CallError>> {
        let before = self.demand().waiting_calls;
        let caller = self.send(call(name, path));
        until(|| self.demand().waiting_calls > before).await;
        caller
    }

    async fn reply(&self, name: &str, path: &str) -> Reply {
        reply(self.send(call(name, path))).await
    }

    async fn error(&self, name: &str, path: &str) -> CallError {
        error(self.send(call(name, path))).await
    }

    fn phase(&self) -> Phase {
        *self.node.phase().borrow()
    }

    fn demand(&self) -> Demand {
        self.node.inspect().demand()
    }

    fn report(&self, name: &str) -> FunctionReport {
        let report = self.node.inspect().function_report(&format!("test/{name}"));
        report.unwrap()
    }

    /// As [`Self::empty`], and checks that no task is left either.
    async fn assert_no_leak(self) {
        self.empty().await;
        until(|| Handle::current().metrics().num_alive_tasks() <= self.timers.len()).await;
    }

    /// Deletes every function, and checks that nothing is left of any call or sandbox.
    async fn empty(&self) {
        for function in self.node.functions() {
            self.node.remove(&function);
        }
        until(|| self.runtime.is_empty() && self.demand().used_memory == 0).await;
        let Demand {
            waiting_calls,
            busy_cores,
            sandboxes,
            tally,
            ..
        } = self.demand();
        assert_eq!((waiting_calls, busy_cores), (0, 0));
        assert_eq!(tally.began, tally.ended);
        let slots = sandboxes.starting + sandboxes.idle + sandboxes.running + sandboxes.paused;
        assert_eq!(slots, 0);
        timeout(Duration::ZERO, self.node.finish_work())
            .await
            .unwrap();
    }
}

async fn reply(caller: JoinHandle<Result<Reply, CallError>>) -> Reply {
    caller.await.unwrap().unwrap()
}

async fn error(caller: JoinHandle<Result<Reply, CallError>>) -> CallError {
    let mut error = caller.await.unwrap().err().expect("the call succeeded");
    while let CallError::WithCause(inner, _) = error {
        error = *inner;
    }
    error
}
