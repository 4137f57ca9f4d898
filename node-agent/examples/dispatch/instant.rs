//! A runtime that costs nothing: its sandboxes start at once, and answer with nothing.

use std::{
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use corelane_agent::embedded::{Body, Call, Fault, Head, Plan, Runtime, Sandbox, StartFailure};
use corelane_model::{ContainerRuntime, EgressPolicy, TokenMount};
use corelane_sandbox::{CpuSet, Exit, ImageRequest, Log, State};
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use tokio::{net::TcpListener, time::Instant};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub(crate) struct InstantRuntime {
    locked_nanos: Arc<AtomicU64>,
}

pub(crate) struct InstantSandbox;

pub(crate) struct Empty;

impl InstantRuntime {
    /// How long the node's lock has been held since this was last asked.
    pub(crate) fn take_locked_nanos(&self) -> u64 {
        self.locked_nanos.swap(0, Relaxed)
    }
}

impl Runtime for InstantRuntime {
    type Image = ();
    type Sandbox = InstantSandbox;

    fn note_lock_time(&self, held: impl FnOnce() -> Duration) {
        (self.locked_nanos).fetch_add(held().as_nanos() as u64, Relaxed);
    }

    async fn pull(&self, _: ImageRequest) -> Result<(), String> {
        Ok(())
    }
    fn asks_for_root((): &()) -> bool {
        false
    }
    async fn start(&self, (): &(), _: Plan) -> Result<InstantSandbox, String> {
        Ok(InstantSandbox)
    }
    fn precreate(&self, (): &(), _: Plan, _: CancellationToken) {}
    async fn stalled(&self) {
        pending().await
    }
    async fn check(&self, _: Option<&ContainerRuntime>, _: CpuSet) -> Result<(), String> {
        Ok(())
    }
    async fn set_egress(&self, _: EgressPolicy) -> Result<(), String> {
        Ok(())
    }
    async fn retry_egress(&self) -> Result<(), String> {
        Ok(())
    }
    async fn shutdown(&self) {}
}

impl Sandbox for InstantSandbox {
    type Body = Empty;

    /// The other callers go first, so that every core is in use at once.
    async fn send(&self, _: Box<Call>, _: Duration) -> Result<(Head, Empty), Fault> {
        tokio::task::yield_now().await;
        let head = Head {
            status: StatusCode::OK,
            headers: HeaderMap::new(),
        };
        Ok((head, Empty))
    }

    async fn ready(&self, _: Instant) -> Result<(), StartFailure> {
        Ok(())
    }
    fn take_outbound_listener(&self) -> Option<TcpListener> {
        None
    }
    async fn write_token(&self, _: &TokenMount, _: &str) -> Result<(), String> {
        Ok(())
    }
    async fn wake(&self) -> bool {
        true
    }
    fn is_broken_after(&self, _: &Head) -> bool {
        false
    }
    fn unfinished(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }
    async fn wait_until_idle(&self) {}
    fn want(&self, _: State) -> bool {
        false
    }
    fn settle(&self) -> io::Result<()> {
        Ok(())
    }
    fn can_throttle(&self) -> bool {
        true
    }
    fn cpu_time(&self) -> io::Result<Duration> {
        Ok(Duration::ZERO)
    }
    fn cpu_delay(&self) -> io::Result<Duration> {
        Ok(Duration::ZERO)
    }
    fn switch_log(&self, _: Log, _: bool) {}
    fn log_notice(&self, _: &str) {}
    fn last_log_lines(&self) -> Vec<String> {
        Vec::new()
    }
    async fn stopped(&self) {
        pending().await
    }
    async fn exited(&self) -> Exit {
        pending().await
    }
    fn has_exited(&self) -> bool {
        false
    }
    async fn kill(&self) {}
    async fn stop(&self) {}
    async fn remove(&self) {}
}

impl Body for Empty {
    fn is_whole(&self) -> bool {
        false
    }
    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        Ok(None)
    }
    fn close(self) -> Option<BoxFuture<'static, ()>> {
        None
    }
}
