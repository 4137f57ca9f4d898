//! A sandbox that listens, and one call's exchange with it.

use std::{sync::Arc, time::Duration};

use corelane_crds::Revision;
use corelane_sandbox::{Exit, Sandbox};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    call::{Answer, FunctionRequest},
    error::CallError,
    upstream::{SendError, Upstream},
};

/// A crashing function may close its sockets a moment before it exits.
const EXIT_GRACE: Duration = Duration::from_millis(250);
const KILLED: u32 = 137;
/// Reading the cgroup's counter would be a large part of a shorter call's overhead.
const CPU_SAMPLE_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Instance {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    idle_connection: Mutex<Option<Box<Upstream>>>,
    cpu: Mutex<CpuSample>,
}

struct CpuSample {
    counter: Duration,
    /// How long calls have run since it was read.
    busy: Duration,
}

impl Instance {
    pub(super) fn new(
        sandbox: Arc<Sandbox>,
        key: Arc<str>,
        revision: Arc<Revision>,
        upstream: Box<Upstream>,
    ) -> Self {
        Self {
            cpu: Mutex::new(CpuSample {
                counter: sandbox.cpu_time().unwrap_or_default(),
                busy: Duration::ZERO,
            }),
            idle_connection: Mutex::new(Some(upstream)),
            sandbox,
            key,
            revision,
        }
    }

    /// Gives the request back if the sandbox turns out to be dead.
    pub(super) async fn send(&self, mut request: FunctionRequest) -> Result<Answer, SendError> {
        if self.sandbox.settle().await.is_err() {
            return Err(SendError::Unsent(Box::new(request)));
        }
        let idle = self.idle_connection.lock().take();
        if let Some(upstream) = idle.filter(|upstream| upstream.is_fresh()) {
            match self.send_on(upstream, request).await {
                Err(SendError::Unsent(unsent)) => request = *unsent,
                outcome => return outcome,
            }
        }
        match Upstream::connect(&self.sandbox).await {
            Ok(upstream) => self.send_on(upstream, request).await,
            Err(_) => Err(SendError::Unsent(Box::new(request))),
        }
    }

    async fn send_on(
        &self,
        mut upstream: Box<Upstream>,
        request: FunctionRequest,
    ) -> Result<Answer, SendError> {
        let answer = upstream.send(request).await?;
        *self.idle_connection.lock() = Some(upstream);
        Ok(answer)
    }

    /// Ends a sandbox whose reply broke off, and works out why it did.
    pub(super) async fn diagnose(&self, symptom: String) -> CallError {
        let lived_on = timeout(EXIT_GRACE, self.sandbox.exited()).await.is_err();
        self.sandbox.kill().await;
        let Exit {
            code,
            out_of_memory,
        } = self.sandbox.exited().await;
        if out_of_memory {
            CallError::OutOfMemory(self.revision.memory)
        } else if lived_on && code == KILLED {
            CallError::BadReply(symptom)
        } else {
            CallError::Crashed(code)
        }
    }

    /// The CPU time of the call that has just run for `run`, where it is worth measuring.
    pub(super) fn cpu_used(&self, run: Duration) -> Option<Duration> {
        let mut sample = self.cpu.lock();
        sample.busy += run;
        if sample.busy < CPU_SAMPLE_INTERVAL {
            return None;
        }
        let counter = self.sandbox.cpu_time().ok()?;
        let used = counter.saturating_sub(std::mem::replace(&mut sample.counter, counter));
        let share = used.div_duration_f64(std::mem::take(&mut sample.busy));
        Some(run.mul_f64(share.min(1.0)))
    }
}
