//! The slow work behind a function: fetching its image, and each sandbox's life.

use std::sync::{Arc, Weak};

use corelane_model::{ContainerRuntime, Revision, text::printable_with_tabs};
use corelane_sandbox::{CpuSet, Exit, Image, Sandbox, Spec};
use corelane_scheduler::{RevisionId, SandboxId};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Node, instance::Instance, tokens::Projection};
use crate::sandboxes::cpu_meter::CpuMeter;
use crate::{
    common::{
        error::{Root, StartError, StartFailure, Termination},
        outbound,
    },
    observe::History,
    sandboxes::parents::Parents,
    sandboxes::protocol::{self, Endpoint},
};

pub(super) async fn prepare_image(node: Node, function: RevisionId, revision: Arc<Revision>) {
    let image = node.fetch_image(&revision).await;
    node.update(|state| {
        let ok = image.is_ok();
        match (image, state.revisions.get_mut(function)) {
            (Ok(image), Some(deployed)) => deployed.image = Some(image),
            (Ok(_), None) => {}
            (Err(cause), _) => state.note_failure(function, StartError::Image(cause).into()),
        }
        state.scheduler.handle_prepared(state.now, function, ok);
        state.note_change(function);
    });
}

pub(super) struct Launch {
    pub(super) node: Node,
    pub(super) id: SandboxId,
    pub(super) function: RevisionId,
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    pub(super) image: Image,
    pub(super) allow_root: bool,
    pub(super) runtime: Option<ContainerRuntime>,
    pub(super) cpus: CpuSet,
    pub(super) history: Arc<History>,
    pub(super) tokens: Projection,
    pub(super) retired: CancellationToken,
    pub(super) stop: CancellationToken,
}

impl Launch {
    /// Runs one sandbox, and tells the scheduler when it is ready, lost and gone.
    pub(super) async fn live(mut self) {
        match self.node.0.tokens.project(&self.revision).await {
            Ok(tokens) => {
                self.tokens = tokens;
                self.run().await;
            }
            Err(error) => self.fail(error.into()),
        }
        self.stop.cancelled().await;
        self.node.update(|state| {
            state.sandboxes.remove(self.id);
            state.histories.note_gone(state.now, &self.history);
            state.scheduler.handle_gone(state.now, self.id);
        });
    }

    async fn run(&self) {
        let deadline = Instant::now() + self.revision.startup_timeout;
        match timeout_at(deadline, self.start()).await {
            Ok(Ok(sandbox)) => {
                let (sandbox, parents) = (Arc::new(sandbox), Arc::default());
                tokio::select! {
                    biased;
                    () = self.stop.cancelled() => {}
                    () = self.serve(&sandbox, &parents, deadline) => {}
                    () = self.take_children(&sandbox, &parents) => {}
                    () = self.tokens.renew(&sandbox) => {}
                }
                self.stop.cancelled().await;
                self.precreate();
                sandbox.stop().await;
                // Its memory is free by now. Waiting keeps starts from outrunning removals.
                tokio::select! {
                    () = sandbox.remove() => {}
                    () = self.node.0.runtime.stalled() => {}
                }
            }
            Ok(Err(error)) => {
                self.fail(StartError::Failed(self.revision.mask(&error.to_string())).into());
            }
            Err(_) => self.fail(self.too_slow().into()),
        }
    }

    /// Serves its `CORELANE_URL`. It never returns.
    async fn take_children(&self, sandbox: &Sandbox, parents: &Arc<Parents>) {
        let server = self.node.0.server.get().and_then(Weak::upgrade);
        let Some((server, listener)) = server.zip(sandbox.take_listener(outbound::PORT)) else {
            return std::future::pending().await;
        };
        (server.serve_outbound(listener, self.revision.clone(), parents.clone())).await;
    }

    async fn start(&self) -> corelane_sandbox::Result<Sandbox> {
        let runtime = &self.node.0.runtime;
        let mut starting = Box::pin(runtime.start(&self.image, self.spec()));
        tokio::select! {
            started = &mut starting => return started,
            () = runtime.stalled() => {}
        }
        (self.node).update(|state| state.scheduler.handle_stalled(state.now, self.id));
        starting.await
    }

    /// A function that has lost a working sandbox is likely to start cold again.
    fn precreate(&self) {
        let state = self.node.0.state.lock();
        let instance = state.sandboxes[self.id].instance.as_ref();
        let has_worked = instance.is_some_and(|it| !it.is_outdated(&state.policy))
            && (state.revisions.get(self.function)).is_some_and(|it| it.calls > 0);
        drop(state);
        if has_worked && !self.retired.is_cancelled() {
            (self.node.0.runtime).precreate(&self.image, self.spec(), self.retired.clone());
        }
    }

    async fn serve(&self, sandbox: &Arc<Sandbox>, parents: &Arc<Parents>, deadline: Instant) {
        self.node
            .update(|state| state.watch_start(self.id, sandbox));
        let opened = tokio::select! {
            biased;
            endpoint = Endpoint::open(sandbox, &self.revision, &self.image) => endpoint,
            exit = sandbox.exited() => Err(self.died_starting(sandbox, exit).into()),
            () = sleep_until(deadline) => {
                let cause = protocol::wrong_port(sandbox.pid(), &self.revision).await;
                Err(self.too_slow().with_cause(cause).into())
            }
            () = self.retired.cancelled() => Err(StartError::replaced().into()),
        };
        let endpoint = match opened {
            Ok(endpoint) => endpoint,
            Err(mut failure) => {
                sandbox.kill().await;
                failure.output.splice(..0, sandbox.last_log_lines());
                return self.fail(failure);
            }
        };
        let instance = Arc::new(Instance {
            sandbox: sandbox.clone(),
            key: self.key.clone(),
            revision: self.revision.clone(),
            meter: Mutex::default(),
            cpu_meter: Mutex::new(CpuMeter::new(sandbox)),
            history: self.history.clone(),
            parents: parents.clone(),
            root: self.root(),
            spoiled: false.into(),
            was_brief: false.into(),
            runtime: self.runtime.clone(),
            endpoint,
        });
        self.node.update(|state| {
            let slot = &mut state.sandboxes[self.id];
            slot.instance = Some(instance.clone());
            // The node's cores may have changed while it started.
            slot.apply_placement(&state.cpus, &mut state.writes);
            state.note_started(self.function);
            state.scheduler.handle_ready(state.now, self.id);
            state.replace_if_outdated(self.id);
            state.note_change(self.function);
        });
        let exit = sandbox.exited().await;
        if !instance.is_spoiled() {
            self.history.note_exit(exit);
        }
        self.node
            .update(|state| state.scheduler.handle_lost(state.now, self.id));
    }

    fn root(&self) -> Root {
        match (self.image.asks_for_root(), self.allow_root) {
            (false, _) => Root::NotAsked,
            (true, false) => Root::Denied,
            (true, true) => Root::Granted,
        }
    }

    fn fail(&self, mut failure: StartFailure) {
        if !self.retired.is_cancelled() {
            failure = failure.with_root_hint(self.root());
        }
        // It goes into the Function's status, which more people may read than its Secrets.
        for line in &mut failure.output {
            *line = printable_with_tabs(&self.revision.mask_also(line, &self.tokens.secrets()));
        }
        self.node.update(|state| {
            state.note_failure(self.function, failure);
            state.scheduler.handle_lost(state.now, self.id);
            state.note_change(self.function);
        });
    }

    fn too_slow(&self) -> StartError {
        StartError::Timeout {
            signal: protocol::ready_signal(&self.revision),
            limit: self.revision.startup_timeout,
        }
    }

    fn died_starting(&self, sandbox: &Sandbox, exit: Exit) -> StartError {
        if exit.out_of_memory {
            return StartError::OutOfMemory(self.revision.memory);
        }
        if let Some(problem) = sandbox.exec_failure() {
            return StartError::Failed(printable_with_tabs(&self.revision.mask(&problem)));
        }
        let (ended, signal) = (
            Termination(exit.code),
            protocol::ready_signal(&self.revision),
        );
        StartError::Failed(format!("it {ended}, and did not {signal}"))
    }

    fn spec(&self) -> Spec {
        let revision = &self.revision;
        Spec {
            name: self.key.to_string(),
            command: revision.command.clone(),
            args: revision.args.clone(),
            env: protocol::environment(revision, &self.image),
            listen: protocol::our_ports(revision),
            mounts: (revision.mounts.iter().cloned())
                .chain(self.tokens.mounts())
                .collect(),
            allow_root: self.allow_root,
            runtime: self.runtime.clone(),
            memory: revision.memory,
            cpus: self.cpus.clone(),
            log: self.history.log().for_call(None),
        }
    }
}
