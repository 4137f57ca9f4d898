//! The slow work behind a function: fetching its image, and each sandbox's life.

use std::{sync::Arc, time::Duration};

use corelane_crds::Revision;
use corelane_sandbox::{CpuSet, Exit, Image, ImageRequest, Mount, RegistryAuth, Sandbox, Spec};
use corelane_scheduler::{FunctionId, SandboxId};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Node, instance::Instance, rollout::StartFailure};
use crate::{
    error::StartError,
    function_log::printable,
    upstream::{PORT, Upstream},
};

const PULL_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How long an evicted function has between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_millis(500);

pub(super) async fn prepare_image(node: Node, function: FunctionId, revision: Arc<Revision>) {
    let request = ImageRequest {
        reference: revision.image.clone(),
        tenant: revision.namespace.clone(),
        auth: revision.auth.as_ref().map(|auth| RegistryAuth {
            username: auth.username.clone(),
            password: auth.password.clone(),
        }),
    };
    let _permit = node.0.pulls.acquire().await;
    let image = match timeout(PULL_TIMEOUT, node.0.runtime.prepare_image(request)).await {
        Ok(image) => image.map_err(|error| error.to_string()),
        Err(_) => Err(format!("fetching it took over {PULL_TIMEOUT:?}")),
    };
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
    pub(super) function: FunctionId,
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    pub(super) image: Image,
    pub(super) cpus: CpuSet,
    pub(super) retired: CancellationToken,
    pub(super) stop: CancellationToken,
}

impl Launch {
    /// Runs one sandbox, and tells the scheduler when it is ready, lost and gone.
    pub(super) async fn live(self) {
        let deadline = Instant::now() + self.revision.startup_timeout;
        let starting = self.node.0.runtime.start(&self.image, self.spec());
        match timeout_at(deadline, starting).await {
            Ok(Ok(sandbox)) => {
                let sandbox = Arc::new(sandbox);
                let serving = self.serve(&sandbox, deadline);
                self.stop.run_until_cancelled(serving).await;
                self.stop.cancelled().await;
                sandbox.remove(STOP_GRACE).await;
            }
            Ok(Err(error)) => self.fail(
                StartError::Failed(self.revision.mask(&error.to_string())),
                Vec::new(),
            ),
            Err(_) => self.fail(self.too_slow(), Vec::new()),
        }
        self.stop.cancelled().await;
        self.node.update(|state| {
            state.sandboxes.remove(self.id);
            state.scheduler.handle_gone(state.now, self.id);
        });
    }

    async fn serve(&self, sandbox: &Arc<Sandbox>, deadline: Instant) {
        let listening = tokio::select! {
            upstream = first_connection(sandbox) => Ok(upstream),
            exit = sandbox.exited() => Err(self.died_starting(exit)),
            () = sleep_until(deadline) => Err(self.too_slow()),
            () = self.retired.cancelled() => Err(StartError::replaced()),
        };
        let upstream = match listening {
            Ok(upstream) => upstream,
            Err(error) => {
                sandbox.kill().await;
                return self.fail(error, sandbox.last_log_lines());
            }
        };
        let (key, revision) = (self.key.clone(), self.revision.clone());
        let instance = Arc::new(Instance::new(sandbox.clone(), key, revision, upstream));
        self.node.update(|state| {
            let slot = &mut state.sandboxes[self.id];
            slot.instance = Some(instance);
            // The node's cores may have changed while it started.
            slot.apply_placement(&state.cpus);
            state.note_started(self.function);
            state.scheduler.handle_ready(state.now, self.id);
            state.note_change(self.function);
        });
        sandbox.exited().await;
        self.node
            .update(|state| state.scheduler.handle_lost(state.now, self.id));
    }

    fn fail(&self, error: StartError, log: Vec<String>) {
        // They go into the Function's status, which more people may read than its Secrets.
        let masked = |line: &String| printable(&self.revision.mask(line));
        let last_log_lines = log.iter().map(masked).collect();
        let failure = StartFailure {
            error,
            last_log_lines,
        };
        self.node.update(|state| {
            state.note_failure(self.function, failure);
            state.scheduler.handle_lost(state.now, self.id);
            state.note_change(self.function);
        });
    }

    fn too_slow(&self) -> StartError {
        StartError::Timeout(self.revision.startup_timeout)
    }

    fn died_starting(&self, exit: Exit) -> StartError {
        if exit.out_of_memory {
            return StartError::OutOfMemory(self.revision.memory);
        }
        let code = exit.code;
        StartError::Failed(format!(
            "it exited with code {code} before it listened on $PORT"
        ))
    }

    fn spec(&self) -> Spec {
        let revision = &self.revision;
        let mut env = revision.env.clone();
        env.insert("PORT".to_owned(), PORT.to_string());
        env.insert("K_SERVICE".to_owned(), revision.name.clone());
        env.insert("K_REVISION".to_owned(), revision.id.clone());
        let mounts = revision.mounts.iter().map(|mount| Mount {
            path: mount.path.clone(),
            files: mount.files.clone(),
        });
        Spec {
            name: self.key.to_string(),
            command: revision.command.clone(),
            args: revision.args.clone(),
            env,
            mounts: mounts.collect(),
            memory: revision.memory,
            cpus: self.cpus.clone(),
            log: self.node.0.log.for_function(self.key.clone()),
        }
    }
}

/// Nothing announces a new listener, so we knock, at 2% of the time waited so far.
async fn first_connection(sandbox: &Sandbox) -> Box<Upstream> {
    let began = Instant::now();
    loop {
        if let Ok(upstream) = Upstream::connect(sandbox).await {
            return upstream;
        }
        sleep((began.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(50)))
            .await;
    }
}
