//! What the long answers of `Logs` and `Exec` share: a cap on their number, and their task.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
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
    open: Mutex<HashMap<String, usize>>,
}

impl Streams {
    pub(super) fn new(what: &'static str, per_namespace: usize, per_node: usize) -> Arc<Self> {
        Arc::new(Self {
            what,
            per_namespace,
            per_node,
            open: Mutex::default(),
        })
    }

    /// Answers with what `work` sends, and then its error. It is dropped if the caller leaves.
    pub(super) fn answer<T, F>(
        self: &Arc<Self>,
        namespace: &str,
        work: impl FnOnce(Responder<T>) -> F,
    ) -> Result<Response<Answer<T>>, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let seat = self.acquire(namespace)?;
        let (sender, receiver) = mpsc::channel(1);
        let work = work(Responder(sender.clone()));
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = work => outcome,
                () = sender.closed() => Ok(()),
            };
            drop(seat);
            if let Err(status) = outcome {
                let _ = sender.send(Err(status)).await;
            }
        });
        Ok(Response::new(receiver.into()))
    }

    fn acquire(self: &Arc<Self>, namespace: &str) -> Result<Seat, Status> {
        let mut open = self.open.lock();
        let full = |count, whose| {
            let message = format!("{whose} already has {count} {}: end one", self.what);
            Err(Status::resource_exhausted(message))
        };
        if open.get(namespace) >= Some(&self.per_namespace) {
            return full(self.per_namespace, "on this node, the namespace");
        }
        if open.values().sum::<usize>() >= self.per_node {
            return full(self.per_node, "the node");
        }
        *open.entry(namespace.to_owned()).or_default() += 1;
        Ok(Seat(self.clone(), namespace.to_owned()))
    }
}

struct Seat(Arc<Streams>, String);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.open.lock().retain(|namespace, count| {
            *count -= usize::from(*namespace == self.1);
            *count > 0
        });
    }
}

#[cfg(test)]
mod tests;
