//! Keeps a certificate for the host names of each namespace that has functions.

use std::{collections::HashMap, convert::Infallible, future::pending, time::Duration};

use anyhow::Result;
use corelane_auth::{files, tls};
use tokio::time::{self, Instant};
use tonic::transport::Channel;

use super::{DIAL_TIMEOUT, Link};
use crate::common::call::{namespace_of, until};

/// Their names fit in one request.
const BATCH: usize = 200;
/// Gathers the namespaces of a large configuration into few requests.
const PACE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(3);

impl Link {
    /// Counts a function that the node has heard of, wherever it runs, or one that has gone.
    pub(super) fn count_host(&self, function: &str, change: isize) {
        let namespace = namespace_of(function);
        self.namespaces.send_if_modified(|counts| {
            let known = counts.len();
            let count = counts.entry(namespace.to_owned()).or_default();
            *count = count.saturating_add_signed(change);
            if *count == 0 {
                counts.remove(namespace);
            }
            counts.len() != known
        });
    }

    pub(super) async fn certify_hosts(&self, channel: Channel) -> Result<Infallible> {
        let Some(held) = self.access.host_certificates() else {
            return pending().await;
        };
        let mut namespaces = self.namespaces.subscribe();
        let mut due = HashMap::<String, Instant>::new();
        loop {
            let (wanted, now) = (namespaces.borrow_and_update().clone(), Instant::now());
            held.write()
                .retain(|namespace, _| wanted.contains_key(namespace));
            due.retain(|namespace, due| wanted.contains_key(namespace) && *due > now);
            let lacking = wanted.into_keys().filter(|it| !due.contains_key(it));
            for batch in lacking.collect::<Vec<_>>().chunks(BATCH) {
                let asking = time::timeout(DIAL_TIMEOUT, self.certify_some(&channel, batch));
                let delay = asking.await.unwrap_or_else(|late| Err(late.into()));
                let delay = delay.unwrap_or_else(|error| {
                    tracing::warn!("no certificate for functions' host names yet: {error:#}");
                    RETRY
                });
                due.extend(batch.iter().map(|it| (it.clone(), now + delay)));
            }
            let next = due.values().min().copied();
            until(next, namespaces.changed()).await;
            time::sleep(PACE).await;
        }
    }

    /// Gives the time until they are due again.
    async fn certify_some(&self, channel: &Channel, namespaces: &[String]) -> Result<Duration> {
        let (key, issued) = self.issue(channel.clone(), namespaces.to_vec()).await?;
        for (namespace, certificate) in issued.hosts {
            let identity = tls::identity(files::certificates(&certificate)?, key.clone_key())?;
            if let Some(held) = self.access.host_certificates() {
                held.write().insert(namespace, identity);
            }
        }
        Ok(Duration::from_millis(issued.renew_after_millis))
    }
}
