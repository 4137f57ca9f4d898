//! One call's way through the node. Dropping its future at any point cancels it cleanly.

use std::{
    pin::Pin,
    time::{Duration, SystemTime},
};

use corelane_scheduler::CallId;
use http_body::Body;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Node,
    dispatch::{Turn, Waiter},
    recent::Record,
    state::{Phase, State},
};
use crate::{
    call::{Call, FunctionRequest, Reply, Timings},
    error::{CallError, StartError},
    upstream::SendError,
};

/// A call that nobody waits for may still end in this time, which saves its sandbox.
const CANCEL_GRACE: Duration = Duration::from_millis(100);
/// How many sandboxes a call may find dead before we give up.
const MAX_ATTEMPTS: usize = 3;

enum Outcome {
    Ended(Result<Reply, CallError>),
    /// The sandbox had died before it saw the request.
    Unsent(Box<FunctionRequest>),
}

impl Node {
    pub(crate) async fn invoke(
        &self,
        call: Call,
        deadline: Option<Instant>,
    ) -> Result<Reply, CallError> {
        let mut request = call.request;
        let late = |started| CallError::DeadlineExceeded { started };
        for _ in 0..MAX_ATTEMPTS {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(late(false));
            }
            let bytes = queued_bytes(&request);
            let (id, turn) = self.update(|state| state.admit(&call.function, bytes))?;
            let place = Place::new(self, id, turn);
            let turn = until(deadline, place.wait()).await.ok_or(late(false))??;
            let lease = Lease::new(self.clone(), turn);
            let running = Running(Some(Box::pin(lease.run(request))));
            match until(deadline, running.wait()).await.ok_or(late(true))? {
                Outcome::Ended(result) => return result,
                Outcome::Unsent(unsent) => request = *unsent,
            }
        }
        let cause = "it keeps closing its port before a call reaches it".to_owned();
        Err(StartError::Failed(cause).into())
    }
}

async fn until<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

fn payload_bytes(request: &FunctionRequest) -> u64 {
    request.body().size_hint().lower()
}

/// A long path or large headers take up the queue's memory as a payload does.
fn queued_bytes(request: &FunctionRequest) -> u64 {
    let headers = request.headers().iter();
    let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
    let path = request.uri().path_and_query();
    let head = headers.sum::<usize>() + path.map_or(0, |path| path.as_str().len());
    payload_bytes(request) + head as u64
}

type TurnReceiver = oneshot::Receiver<Result<Turn, CallError>>;

impl State {
    fn admit(&mut self, key: &str, bytes: u64) -> Result<(CallId, TurnReceiver), CallError> {
        match self.current_phase() {
            Phase::Unconfigured => return Err(CallError::NotReady),
            Phase::Draining | Phase::Stopped => return Err(CallError::Draining),
            Phase::Warming | Phase::Ready => {}
        }
        let unknown = || CallError::UnknownFunction(key.to_owned());
        let (key, function) = self.functions.get_key_value(key).ok_or_else(unknown)?;
        let call = (self.scheduler).handle_arrival(self.now, function.serving, bytes);
        let (turn, receiver) = oneshot::channel();
        let waiter = Waiter {
            function: key.clone(),
            arrival: self.now,
            turn,
        };
        self.waiters.insert(call, waiter);
        Ok((call, receiver))
    }
}

/// A place in the queue, given up on drop.
struct Place<'a> {
    node: &'a Node,
    call: CallId,
    turn: TurnReceiver,
}

impl<'a> Place<'a> {
    fn new(node: &'a Node, call: CallId, turn: TurnReceiver) -> Self {
        Self { node, call, turn }
    }

    async fn wait(mut self) -> Result<Turn, CallError> {
        (&mut self.turn).await.unwrap_or(Err(CallError::Draining))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.turn.is_terminated() {
            return;
        }
        self.node.update(|state| {
            if state.waiters.remove(&self.call).is_some() {
                state.scheduler.handle_cancel(state.now, self.call);
            } else if let Ok(Ok(turn)) = self.turn.try_recv() {
                // Its turn came just as it left. The sandbox still has to follow its core.
                tokio::spawn(async move { turn.instance.sandbox.settle().await });
                state.scheduler.handle_finish(state.now, self.call, true);
            }
        });
    }
}

/// A running call, which gets a short grace once its caller has gone.
struct Running(Option<Pin<Box<dyn Future<Output = Outcome> + Send>>>);

impl Running {
    async fn wait(mut self) -> Outcome {
        let Some(running) = &mut self.0 else {
            unreachable!("only the end of this method takes it");
        };
        let outcome = running.await;
        self.0 = None;
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(running) = self.0.take() {
            tokio::spawn(timeout(CANCEL_GRACE, running));
        }
    }
}

/// Holds a core. On drop it frees it, having killed the sandbox unless that answered.
struct Lease {
    node: Node,
    turn: Turn,
    answered: bool,
}

impl Lease {
    fn new(node: Node, turn: Turn) -> Self {
        Self {
            node,
            turn,
            answered: false,
        }
    }

    async fn run(mut self, request: FunctionRequest) -> Outcome {
        let Turn {
            ref instance,
            timeout: limit,
            ..
        } = self.turn;
        let route = Record::route(request.uri().path());
        let payload_bytes = payload_bytes(&request);
        let result = match timeout(limit, instance.send(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(SendError::Unsent(request))) => return Outcome::Unsent(request),
            Ok(Err(SendError::Broken(_))) if *self.node.phase().borrow() == Phase::Stopped => {
                Err(CallError::Interrupted)
            }
            Ok(Err(SendError::Broken(symptom))) => Err(instance.diagnose(symptom).await),
            Err(_) => {
                instance.sandbox.kill().await;
                Err(CallError::Timeout(limit))
            }
        };
        let ended = self.node.0.origin.elapsed();
        let timings = Timings {
            queue: self.turn.queue,
            cold_start: self.turn.cold_start,
            run: ended - self.turn.began,
        };
        let in_all = timings.queue + timings.cold_start.unwrap_or_default() + timings.run;
        self.node.0.recent.push(Record {
            function: instance.key.clone(),
            arrival: SystemTime::now() - in_all,
            timings,
            cpu: instance.cpu_used(timings.run),
            route,
            payload_bytes,
            memory: instance.revision.memory,
            shared_cores: self.turn.shared_cores,
        });
        if let Err(error) = &result {
            tracing::warn!("{}: {error}", instance.key);
        }
        self.answered = result.is_ok();
        Outcome::Ended(result.map(|answer| Reply {
            answer,
            core: self.turn.core,
            timings,
        }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let call = self.turn.call;
        let finish = move |node: &Node, reusable| {
            node.update(|state| state.scheduler.handle_finish(state.now, call, reusable));
        };
        if self.answered {
            return finish(&self.node, true);
        }
        let (node, sandbox) = (self.node.clone(), self.turn.instance.sandbox.clone());
        tokio::spawn(async move {
            sandbox.kill().await;
            finish(&node, false);
        });
    }
}
