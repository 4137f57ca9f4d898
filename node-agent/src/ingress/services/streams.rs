//! What the long answers of `Logs` and `Exec` have in common: a cap on their number, and their task.

use std::time::Duration;

use corelane_auth::{Exhausted, KeyedLimiter, Permit};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

/// Keeps proxies from closing a quiet stream, and shows the kernel that its reader has vanished.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) type Answer<T> = ReceiverStream<Result<T, Status>>;

pub(super) struct Responder<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Responder<T> {
    /// Waits for a slow reader.
    pub(super) async fn send(&self, message: T) -> Result<(), Status> {
        let sent = self.0.send(Ok(message)).await;
        sent.map_err(|_| Status::cancelled("the caller has gone"))
    }
}

pub(super) struct Streams {
    /// What they are, in the plural.
    what: &'static str,
    per_namespace: usize,
    per_node: usize,
    by_namespace: KeyedLimiter<String>,
}

impl Streams {
    pub(super) fn new(what: &'static str, per_namespace: usize, per_node: usize) -> Self {
        Self {
            what,
            per_namespace,
            per_node,
            by_namespace: KeyedLimiter::with_total(per_namespace, per_node),
        }
    }

    /// Answers with what `work` sends, and then its error. It is dropped if the caller leaves.
    pub(super) fn answer<T, F>(
        &self,
        namespace: &str,
        work: impl FnOnce(Responder<T>) -> F,
    ) -> Result<Response<Answer<T>>, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let permit = self.acquire(namespace)?;
        let (sender, receiver) = mpsc::channel(1);
        let work = work(Responder(sender.clone()));
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = work => outcome,
                () = sender.closed() => Ok(()),
            };
            drop(permit);
            if let Err(status) = outcome {
                let _ = sender.send(Err(status)).await;
            }
        });
        Ok(Response::new(receiver.into()))
    }

    fn acquire(&self, namespace: &str) -> Result<Permit, Status> {
        self.by_namespace
            .try_acquire(namespace.to_owned())
            .map_err(|exhausted| {
                let (whose, count) = match exhausted {
                    Exhausted::Key => ("on this node, the namespace", self.per_namespace),
                    Exhausted::Total => ("the node", self.per_node),
                };
                Status::resource_exhausted(format!(
                    "{whose} already has {count} {}: end one",
                    self.what
                ))
            })
    }
}

#[cfg(test)]
mod tests;
