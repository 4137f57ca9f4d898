//! Holds a sandbox for an invocation that outlasts its reply.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use tokio::time::sleep;

use super::Lease;
use crate::{
    common::call::Timings,
    sandboxes::protocol::{Fault, ReplyBody},
};

/// Nearly all end at once. Their callers wait for that, or a next call would find the sandbox
/// busy and start another.
const END_GRACE: Duration = Duration::from_millis(10);

impl Lease {
    /// Closes the reply, and gives the timings so far.
    pub(super) async fn end(self, body: ReplyBody) -> Timings {
        match body.close() {
            None => self.succeed(),
            // Boxed, so that other calls do not carry its size.
            Some(remainder) => Box::pin(self.await_end(remainder)).await,
        }
    }

    /// Waits for an earlier invocation that still runs, on that one's clock. Says whether it ended.
    pub(super) async fn await_earlier(&mut self, remainder: BoxFuture<'static, ()>) -> bool {
        let has_ended = self.within_timeout(remainder.map(Ok)).await.is_ok();
        let waited = self.timings();
        let clock = &mut self.turn.clock;
        clock.queue += waited.run + waited.paused;
        clock.began += waited.run + waited.paused;
        clock.paused_before += waited.paused;
        has_ended
    }

    async fn await_end(self, mut remainder: BoxFuture<'static, ()>) -> Timings {
        let grace = async {
            sleep(END_GRACE).await;
            // It may only have been short of a CPU.
            self.turn.instance.sandbox.wait_until_idle().await;
        };
        let has_ended = tokio::select! {
            biased;
            () = &mut remainder => true,
            () = grace => false,
        };
        if has_ended {
            return self.succeed();
        }
        let so_far = self.timings();
        tokio::spawn(self.hold(remainder));
        so_far
    }

    async fn hold(self, remainder: BoxFuture<'static, ()>) {
        let instance = self.turn.instance.clone();
        if let Err(Fault::Aborted(error)) = self.within_timeout(remainder.map(Ok)).await {
            tracing::warn!("{}: after its reply, {error}", instance.key);
            instance.condemn().await;
        }
        self.succeed();
    }
}
