//! The product's [`Runtime`]: containers from containerd, each spoken to in its function's protocol.

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use corelane_model::{
    ContainerRuntime, EgressPolicy, Revision, TokenMount, text::printable_with_tabs,
};
pub(crate) use corelane_sandbox::Runtime as Containerd;
use corelane_sandbox::{CpuSet, Exit, Image, ImageRequest, Log, Spec, State};
use futures::future::BoxFuture;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    protocol::{self, Endpoint, Fault, ReplyBody},
    runtime::{Body, Plan, Runtime, Sandbox},
};
use crate::common::{
    call::{Call, Head},
    error::{StartError, StartFailure, Termination},
    outbound,
};

pub struct Container {
    sandbox: Arc<corelane_sandbox::Sandbox>,
    revision: Arc<Revision>,
    image: Image,
    /// Set once it is ready.
    endpoint: OnceLock<Endpoint>,
}

impl Runtime for Containerd {
    type Image = Image;
    type Sandbox = Container;

    async fn pull(&self, request: ImageRequest) -> Result<Image, String> {
        self.prepare_image(request).await.map_err(message)
    }

    fn asks_for_root(image: &Image) -> bool {
        image.asks_for_root()
    }

    async fn start(&self, image: &Image, plan: Plan) -> Result<Container, String> {
        let revision = plan.revision.clone();
        let sandbox = self.start(image, spec(image, plan)).await;
        Ok(Container {
            sandbox: Arc::new(sandbox.map_err(message)?),
            revision,
            image: image.clone(),
            endpoint: OnceLock::new(),
        })
    }

    fn precreate(&self, image: &Image, plan: Plan, until: CancellationToken) {
        self.precreate(image, spec(image, plan), until);
    }

    fn stalled(&self) -> impl Future<Output = ()> + Send {
        self.stalled()
    }

    async fn check(&self, runtime: Option<&ContainerRuntime>, cpus: CpuSet) -> Result<(), String> {
        match runtime {
            Some(runtime) => Box::pin(self.check(runtime, cpus)).await.map_err(message),
            None => Box::pin(self.check_runc(cpus)).await.map_err(message),
        }
    }

    async fn set_egress(&self, policy: EgressPolicy) -> Result<(), String> {
        self.set_egress(policy).await.map_err(message)
    }

    async fn retry_egress(&self) -> Result<(), String> {
        self.retry_egress().await.map_err(message)
    }

    fn shutdown(&self) -> impl Future<Output = ()> + Send {
        self.shutdown()
    }
}

fn spec(image: &Image, plan: Plan) -> Spec {
    let revision = &plan.revision;
    Spec {
        name: revision.key(),
        command: revision.command.clone(),
        args: revision.args.clone(),
        env: protocol::environment(revision, image),
        listen: protocol::our_ports(revision),
        mounts: revision.mounts.iter().cloned().chain(plan.tokens).collect(),
        allow_root: plan.allow_root,
        runtime: plan.runtime,
        memory: revision.memory,
        cpus: plan.cpus,
        log: plan.log,
    }
}

fn message(error: corelane_sandbox::Error) -> String {
    error.to_string()
}

impl Container {
    /// For commands, which only a real container can run.
    pub(crate) fn inner(&self) -> &corelane_sandbox::Sandbox {
        &self.sandbox
    }

    fn died_starting(&self, exit: Exit) -> StartError {
        if exit.out_of_memory {
            return StartError::OutOfMemory(self.revision.memory);
        }
        if let Some(problem) = self.sandbox.exec_failure() {
            return StartError::Failed(printable_with_tabs(&self.revision.mask(&problem)));
        }
        let signal = protocol::ready_signal(&self.revision);
        let ended = Termination(exit.code);
        StartError::Failed(format!("it {ended}, and did not {signal}"))
    }
}

impl Sandbox for Container {
    type Body = ReplyBody;

    async fn ready(&self, deadline: Instant) -> Result<(), StartFailure> {
        let endpoint = tokio::select! {
            biased;
            endpoint = Endpoint::open(&self.sandbox, &self.revision, &self.image) => endpoint?,
            exit = self.sandbox.exited() => return Err(self.died_starting(exit).into()),
            () = sleep_until(deadline) => {
                let cause = protocol::wrong_port(self.sandbox.pid(), &self.revision).await;
                return Err(protocol::too_slow(&self.revision).with_cause(cause).into());
            }
        };
        self.endpoint.get_or_init(|| endpoint);
        Ok(())
    }

    fn take_outbound_listener(&self) -> Option<TcpListener> {
        self.sandbox.take_listener(outbound::PORT)
    }

    async fn write_token(&self, mount: &TokenMount, token: &str) -> Result<(), String> {
        let (path, name) = (mount.path.clone(), mount.file.clone());
        let writing = self.sandbox.replace_file(path, name, token.into());
        writing.await.map_err(message)
    }

    async fn wake(&self) -> bool {
        self.sandbox.wake().await.is_ok()
    }

    async fn send(&self, call: Box<Call>, timeout: Duration) -> Result<(Head, ReplyBody), Fault> {
        match self.endpoint.get() {
            Some(endpoint) => endpoint.send(call, timeout).await,
            None => Err(Fault::Unsent(call)),
        }
    }

    fn is_broken_after(&self, head: &Head) -> bool {
        (self.endpoint.get()).is_some_and(|it| it.is_broken_after(head))
    }

    fn unfinished(&self) -> Option<BoxFuture<'static, ()>> {
        self.endpoint.get()?.unfinished()
    }

    fn wait_until_idle(&self) -> impl Future<Output = ()> + Send {
        self.sandbox.wait_until_idle()
    }

    fn want(&self, state: State) -> bool {
        self.sandbox.want(state)
    }

    fn settle(&self) -> io::Result<()> {
        self.sandbox.settle()
    }

    fn can_throttle(&self) -> bool {
        self.sandbox.can_throttle()
    }

    fn cpu_time(&self) -> io::Result<Duration> {
        self.sandbox.cpu_time()
    }

    fn cpu_delay(&self) -> io::Result<Duration> {
        self.sandbox.cpu_delay()
    }

    fn switch_log(&self, log: Log, is_hurried: bool) {
        self.sandbox.switch_log(log, is_hurried);
    }

    fn log_notice(&self, text: &str) {
        self.sandbox.log_notice(text);
    }

    fn last_log_lines(&self) -> Vec<String> {
        self.sandbox.last_log_lines()
    }

    fn stopped(&self) -> impl Future<Output = ()> + Send {
        self.sandbox.stopped()
    }

    fn exited(&self) -> impl Future<Output = Exit> + Send {
        self.sandbox.exited()
    }

    fn has_exited(&self) -> bool {
        self.sandbox.has_exited()
    }

    fn kill(&self) -> impl Future<Output = ()> + Send {
        self.sandbox.kill()
    }

    fn stop(&self) -> impl Future<Output = ()> + Send {
        self.sandbox.stop()
    }

    fn remove(&self) -> impl Future<Output = ()> + Send {
        self.sandbox.remove()
    }
}

impl Body for ReplyBody {
    fn is_whole(&self) -> bool {
        self.is_whole()
    }

    fn next(&mut self) -> impl Future<Output = Result<Option<Bytes>, Fault>> + Send {
        self.next()
    }

    fn close(self) -> Option<BoxFuture<'static, ()>> {
        self.close()
    }
}
