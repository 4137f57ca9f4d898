//! One call's way through the node. Dropping its future at any point cancels it cleanly.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    pin::Pin,
};

use corelane_scheduler::{CallId, Request};
use http_body::Body;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    Node,
    dispatch::{Turn, Waiter},
    lease::{CANCEL_GRACE, Lease, Outcome},
    state::{Phase, State},
};
use crate::{
    call::{Call, FunctionRequest, Reply, until},
    error::{CallError, StartError},
};

/// How many sandboxes a call may find dead before we give up.
const MAX_ATTEMPTS: usize = 3;

impl Node {
    pub(crate) async fn invoke(&self, mut call: Call) -> Result<Reply, CallError> {
        let (deadline, request) = (call.deadline, describe(&call.request));
        let late = |started| CallError::DeadlineExceeded { started };
        for _ in 0..MAX_ATTEMPTS {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(late(false));
            }
            let (id, turn) = self.update(|state| state.admit(&call.function, request))?;
            let place = Place::new(self, id, turn);
            let turn = until(deadline, place.wait()).await.ok_or(late(false))??;
            let lease = Lease::new(self.clone(), turn, &call);
            let running = Running(Some(Box::pin(lease.run(call))));
            match until(deadline, running.wait()).await.ok_or(late(true))? {
                Outcome::Ended(result) => return result,
                Outcome::Unsent(unsent) => call = *unsent,
            }
        }
        let cause = "it keeps ending before a call reaches it".to_owned();
        Err(StartError::Failed(cause).into())
    }
}

/// The scheduler knows routes and namespaces by number.
pub(super) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn describe(request: &FunctionRequest) -> Request {
    let payload_bytes = request.body().size_hint().lower();
    // A long path or large headers take up the queue's memory as a payload does.
    let headers = request.headers().iter();
    let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
    let target = request.uri().path_and_query();
    let head = headers.sum::<usize>() + target.map_or(0, |target| target.as_str().len());
    Request {
        payload_bytes,
        queued_bytes: payload_bytes + head as u64,
        route: fingerprint((request.method(), request.uri().path())),
    }
}

type TurnReceiver = oneshot::Receiver<Result<Turn, CallError>>;

impl State {
    fn admit(&mut self, key: &str, request: Request) -> Result<(CallId, TurnReceiver), CallError> {
        match self.current_phase() {
            Phase::Unconfigured => return Err(CallError::NotReady),
            Phase::Draining | Phase::Stopped => return Err(CallError::Draining),
            Phase::Warming | Phase::Ready => {}
        }
        let unknown = || CallError::UnknownFunction(key.to_owned());
        let (key, function) = self.functions.get_key_value(key).ok_or_else(unknown)?;
        if let Some(refusal) = &self.revisions[function.serving].refusal {
            return Err(refusal.clone().into());
        }
        let call = (self.scheduler).handle_arrival(self.now, function.serving, request);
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
                state.scheduler.handle_unrun(state.now, self.call, true);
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
