//! The one task that starts a sandbox, watches it and removes it.

use std::sync::Arc;

use corelane_model::{Revision, text::printable_with_tabs};
use corelane_sandbox::CpuSet;
use corelane_scheduler::SandboxId;
use tokio::{
    net::TcpListener,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    instance::{Instance, Permissions},
    parents::Parents,
    protocol::too_slow,
    runtime::{Plan, Runtime, Sandbox},
};
use crate::{
    common::error::{Root, StartError, StartFailure},
    functions::{Projection, Tokens},
    observe::History,
};

pub(crate) struct Launch<R: Runtime> {
    pub(crate) id: SandboxId,
    pub(crate) key: Arc<str>,
    pub(crate) revision: Arc<Revision>,
    pub(crate) image: R::Image,
    pub(crate) permissions: Permissions,
    pub(crate) cpus: CpuSet,
    pub(crate) history: Arc<History>,
    /// Fires when its revision is retired.
    pub(crate) retired: CancellationToken,
    /// Fires when the node gives the sandbox up, as it does with every one that fails or is lost.
    pub(crate) stop: CancellationToken,
}

/// Whom a sandbox's task works for.
pub(crate) trait Owner<S> {
    fn report(&self, id: SandboxId, event: Event<S>);

    /// Whether its function is likely to start cold again, once it has stopped.
    fn will_start_again(&self, id: SandboxId) -> bool;

    fn serve_outbound(&self, outbound: Outbound);
}

pub(crate) enum Event<S> {
    /// The runtime is stuck on its start.
    Stalled,
    /// Its program runs.
    Running(Arc<S>),
    Ready(Arc<Instance<S>>),
    Failed(StartFailure),
    /// It has ended, after it was ready.
    Lost,
    /// The last event. Its memory counts until then.
    Gone,
}

/// The port behind one sandbox's `CORELANE_URL`.
pub(crate) struct Outbound {
    pub(crate) listener: TcpListener,
    pub(crate) caller: Arc<Revision>,
    pub(crate) parents: Arc<Parents>,
    /// Fires when the sandbox ends.
    pub(crate) closed: CancellationToken,
}

impl<R: Runtime> Launch<R> {
    pub(crate) async fn run(self, runtime: &R, tokens: &Tokens, owner: &impl Owner<R::Sandbox>) {
        match tokens.project(&self.revision).await {
            Ok(tokens) => self.live(runtime, &tokens, owner).await,
            Err(error) => owner.report(self.id, self.failed(error.into(), &[])),
        }
        self.stop.cancelled().await;
        owner.report(self.id, Event::Gone);
    }

    async fn live(&self, runtime: &R, tokens: &Projection, owner: &impl Owner<R::Sandbox>) {
        let fail = |failure| owner.report(self.id, self.failed(failure, &tokens.secrets()));
        let deadline = Instant::now() + self.revision.startup_timeout;
        let sandbox = match timeout_at(deadline, self.start(runtime, tokens, owner)).await {
            Ok(Ok(sandbox)) => Arc::new(sandbox),
            Ok(Err(cause)) => return fail(StartError::Failed(self.revision.mask(&cause)).into()),
            Err(_) => return fail(too_slow(&self.revision).into()),
        };
        tokio::select! {
            biased;
            () = self.stop.cancelled() => {}
            served = self.serve(&sandbox, deadline, owner) => served.unwrap_or_else(fail),
            () = renew(tokens, &*sandbox) => {}
        }
        self.stop.cancelled().await;
        if owner.will_start_again(self.id) && !self.retired.is_cancelled() {
            runtime.precreate(&self.image, self.plan(tokens), self.retired.clone());
        }
        sandbox.stop().await;
        // The kernel has its memory back already. Waiting keeps starts from outrunning removals.
        tokio::select! {
            () = sandbox.remove() => {}
            () = runtime.stalled() => {}
        }
    }

    async fn start(
        &self,
        runtime: &R,
        tokens: &Projection,
        owner: &impl Owner<R::Sandbox>,
    ) -> Result<R::Sandbox, String> {
        let mut starting = Box::pin(runtime.start(&self.image, self.plan(tokens)));
        tokio::select! {
            started = &mut starting => return started,
            () = runtime.stalled() => {}
        }
        owner.report(self.id, Event::Stalled);
        starting.await
    }

    /// Returns when the sandbox has ended.
    async fn serve(
        &self,
        sandbox: &Arc<R::Sandbox>,
        deadline: Instant,
        owner: &impl Owner<R::Sandbox>,
    ) -> Result<(), StartFailure> {
        let (parents, closed) = (Arc::<Parents>::default(), CancellationToken::new());
        let _closes_outbound = closed.clone().drop_guard();
        if let Some(listener) = sandbox.take_outbound_listener() {
            owner.serve_outbound(Outbound {
                listener,
                caller: self.revision.clone(),
                parents: parents.clone(),
                closed,
            });
        }
        owner.report(self.id, Event::Running(sandbox.clone()));
        let ready = tokio::select! {
            biased;
            ready = sandbox.ready(deadline) => ready,
            () = self.retired.cancelled() => Err(StartError::replaced().into()),
        };
        if let Err(mut failure) = ready {
            sandbox.kill().await;
            failure.output.splice(..0, sandbox.last_log_lines());
            return Err(failure);
        }
        let instance = Arc::new(Instance::new(
            sandbox.clone(),
            self.key.clone(),
            self.revision.clone(),
            self.permissions.clone(),
            self.root(),
            self.history.clone(),
            parents,
        ));
        owner.report(self.id, Event::Ready(instance.clone()));
        let exit = sandbox.exited().await;
        if !instance.is_spoiled() {
            self.history.note_exit(exit);
        }
        owner.report(self.id, Event::Lost);
        Ok(())
    }

    fn root(&self) -> Root {
        self.permissions.root(R::asks_for_root(&self.image))
    }

    fn failed(&self, mut failure: StartFailure, tokens: &[String]) -> Event<R::Sandbox> {
        if !self.retired.is_cancelled() {
            failure = failure.with_root_hint(self.root());
        }
        // It goes into the Function's status, which more people may read than its Secrets.
        for line in &mut failure.output {
            *line = printable_with_tabs(&self.revision.mask_also(line, tokens));
        }
        Event::Failed(failure)
    }

    fn plan(&self, tokens: &Projection) -> Plan {
        Plan {
            revision: self.revision.clone(),
            tokens: tokens.mounts().collect(),
            allow_root: self.permissions.allows_root(),
            runtime: self.permissions.runtime().cloned(),
            cpus: self.cpus.clone(),
            log: self.history.log().for_call(None),
        }
    }
}

async fn renew(tokens: &Projection, sandbox: &impl Sandbox) {
    let write = |mount, token: String| async move { sandbox.write_token(&mount, &token).await };
    tokens.renew(write).await;
}
