//! Leader election, by the rules of client-go.
//!
//! Every write names the version that it replaces, replicas' clocks are never
//! compared, and a holder that cannot renew stops before another may start.
//! kube-lease-manager and kube-leader-election do neither of the last two: they
//! judge expiry by the holder's clock, and give a holder no deadline.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{self, Instant};

use super::client::Cluster;
use crate::metrics::Action;

/// How long a lease must have stood still before another replica takes it.
const EXPIRY_SECONDS: u16 = 15;
/// How long a holder goes on without a renewal.
const GRACE: Duration = Duration::from_secs(12);
const INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Lease {
    api: Api<v1::Lease>,
    name: String,
    identity: String,
    /// What it is created with.
    metadata: ObjectMeta,
}

/// Another holder's version of the lease, and when we first saw it.
type Observed = Option<(Option<String>, Instant)>;

impl Lease {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let name = cluster.own_name("operator");
        Self {
            api: Api::namespaced(cluster.client(), &cluster.args().namespace),
            identity: cluster.args().identity.clone(),
            metadata: cluster.own_metadata(&name),
            name,
        }
    }

    /// Returns the time from which the lease is ours.
    pub(crate) async fn acquire(&self) -> Instant {
        let mut observed = None;
        loop {
            let began = Instant::now();
            if self.attempt(&mut observed).await == Some(true) {
                return began;
            }
            time::sleep(INTERVAL).await;
        }
    }

    /// Renews the lease, and returns once it may be another's.
    pub(crate) async fn hold(&self, mut since: Instant) {
        loop {
            let renewal = async {
                time::sleep(INTERVAL).await;
                (Instant::now(), self.attempt(&mut None).await)
            };
            match time::timeout_at(since + GRACE, renewal).await {
                Ok((began, Some(true))) => since = began,
                Ok((_, None)) => {}
                Ok((_, Some(false))) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over without waiting for the expiry.
    pub(crate) async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_some() {
                self.api
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(time::timeout(REQUEST_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::debug!("the lease is left to expire");
        }
    }

    /// Whether the lease is ours, if the API server tells.
    async fn attempt(&self, observed: &mut Observed) -> Option<bool> {
        let claim =
            async { anyhow::Ok(time::timeout(REQUEST_TIMEOUT, self.claim(observed)).await??) };
        let warn = |error: &anyhow::Error| {
            Action::Lease.failed();
            tracing::warn!("cannot claim the lease: {error}");
        };
        claim.await.inspect_err(warn).ok()
    }

    async fn claim(&self, observed: &mut Observed) -> kube::Result<bool> {
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        let version = lease.metadata.resource_version.clone();
        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime(Timestamp::now()));
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            observed.take_if(|(seen, _)| *seen != version);
            let (_, since) = observed.get_or_insert((version.clone(), Instant::now()));
            if !holder.is_empty() && since.elapsed().as_secs() < EXPIRY_SECONDS.into() {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(EXPIRY_SECONDS.into());
        match version {
            Some(_) => {
                self.api
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await?
            }
            None => {
                lease.metadata = self.metadata.clone();
                self.api.create(&PostParams::default(), &lease).await?
            }
        };
        Ok(true)
    }
}
