//! All that the node asks of whatever runs its sandboxes.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use corelane_model::{ContainerRuntime, EgressPolicy, Mount, Revision, TokenMount};
use corelane_sandbox::{CpuSet, Exit, ImageRequest, Log, State};
use futures::future::BoxFuture;
use tokio::{net::TcpListener, time::Instant};
use tokio_util::sync::CancellationToken;

use super::protocol::Fault;
use crate::common::{
    call::{Call, Head},
    error::StartFailure,
};

/// What to start. It has no `Debug`, because it holds secrets.
pub struct Plan {
    pub revision: Arc<Revision>,
    /// Mounted beside the revision's own files.
    pub tokens: Vec<Mount>,
    pub allow_root: bool,
    /// `None` is runc.
    pub runtime: Option<ContainerRuntime>,
    /// Where it starts up.
    pub cpus: CpuSet,
    pub log: Log,
}

/// Fetches images and starts sandboxes. Its errors are for users to read.
pub trait Runtime: Send + Sync + 'static {
    type Image: Clone + Send + Sync + 'static;
    type Sandbox: Sandbox;

    fn pull(
        &self,
        request: ImageRequest,
    ) -> impl Future<Output = Result<Self::Image, String>> + Send;

    /// Known only from the image's first start on.
    fn asks_for_root(image: &Self::Image) -> bool;

    /// Returns once the program runs, which is before it is [`Sandbox::ready`].
    fn start(
        &self,
        image: &Self::Image,
        plan: Plan,
    ) -> impl Future<Output = Result<Self::Sandbox, String>> + Send;

    /// A hint that this is likely to be started again, `until` its revision is retired.
    fn precreate(&self, image: &Self::Image, plan: Plan, until: CancellationToken);

    /// Returns if it has stopped making progress.
    fn stalled(&self) -> impl Future<Output = ()> + Send;

    /// Whether sandboxes can run safely under `runtime`, where `None` is runc.
    fn check(
        &self,
        runtime: Option<&ContainerRuntime>,
        cpus: CpuSet,
    ) -> impl Future<Output = Result<(), String>> + Send;

    fn set_egress(&self, policy: EgressPolicy) -> impl Future<Output = Result<(), String>> + Send;

    /// Puts the latest policy in force, if it is not.
    fn retry_egress(&self) -> impl Future<Output = Result<(), String>> + Send;

    /// Ends every sandbox.
    fn shutdown(&self) -> impl Future<Output = ()> + Send;

    /// Follows each event. The clock is read only for a runtime that calls `held`.
    fn note_lock_time(&self, _held: impl FnOnce() -> Duration) {}
}

/// A function's running program.
pub trait Sandbox: Send + Sync + 'static {
    type Body: Body;

    // Starting.

    /// Waits until it can take a call. Fails if it ends first, or at the `deadline`.
    fn ready(&self, deadline: Instant) -> impl Future<Output = Result<(), StartFailure>> + Send;

    /// Where its own calls arrive. There is one to take.
    fn take_outbound_listener(&self) -> Option<TcpListener>;

    /// Works whether or not it is frozen.
    fn write_token(
        &self,
        mount: &TokenMount,
        token: &str,
    ) -> impl Future<Output = Result<(), String>> + Send;

    // Calling.

    /// Waits until it is thawed for a call, and says whether it lives.
    fn wake(&self) -> impl Future<Output = bool> + Send;

    /// `timeout` is only told to the function. The caller enforces it.
    fn send(
        &self,
        call: Box<Call>,
        timeout: Duration,
    ) -> impl Future<Output = Result<(Head, Self::Body), Fault>> + Send;

    /// Whether, having answered so, it can take no more calls.
    fn is_broken_after(&self, head: &Head) -> bool;

    /// The end of an earlier invocation, if that was wrongly taken to end with its reply.
    fn unfinished(&self) -> Option<BoxFuture<'static, ()>>;

    /// Waits a moment for it to finish whatever it is doing.
    fn wait_until_idle(&self) -> impl Future<Output = ()> + Send;

    // Freezing, pinning and measuring.

    /// Records a wish without blocking, and says whether it needs [`Self::settle`].
    fn want(&self, state: State) -> bool;

    /// Makes the latest wish true. This blocks.
    fn settle(&self) -> io::Result<()>;

    /// If not, [`State::Throttled`] freezes it.
    fn can_throttle(&self) -> bool;

    fn cpu_time(&self) -> io::Result<Duration>;

    /// A running total of the time that it wanted a CPU and had none.
    fn cpu_delay(&self) -> io::Result<Duration>;

    // Logging.

    /// Sends what it prints from here on to `log`. In a hurry, a late line may follow it there.
    fn switch_log(&self, log: Log, is_hurried: bool);

    /// Adds a line of our own.
    fn log_notice(&self, text: &str);

    fn last_log_lines(&self) -> Vec<String>;

    // Ending.

    /// Returns as soon as its program has ended, which is before we know how.
    fn stopped(&self) -> impl Future<Output = ()> + Send;

    /// Returns once it has ended and its last log lines are in.
    fn exited(&self) -> impl Future<Output = Exit> + Send;

    fn has_exited(&self) -> bool;

    /// Returns when nothing in it runs.
    fn kill(&self) -> impl Future<Output = ()> + Send;

    /// Asks it to stop, and kills it after a grace.
    fn stop(&self) -> impl Future<Output = ()> + Send;

    /// Removes all that it had. That goes on if the future is dropped.
    fn remove(&self) -> impl Future<Output = ()> + Send;
}

/// The body of a function's reply.
pub trait Body: Send + 'static {
    /// Whether its declared length has come.
    fn is_whole(&self) -> bool;

    /// `None` only at the end of a whole reply. It is safe to cancel.
    fn next(&mut self) -> impl Future<Output = Result<Option<Bytes>, Fault>> + Send;

    /// Ends the reply, read or not. Gives what must yet happen before the sandbox is free, if
    /// anything: an invocation may outlast its reply.
    fn close(self) -> Option<BoxFuture<'static, ()>>;
}
