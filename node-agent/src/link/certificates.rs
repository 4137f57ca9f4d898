//! Keeps the node's certificates fresh. Each has a new key, which never leaves this process.

use std::{collections::HashMap, convert::Infallible, future::pending, time::Duration};

use anyhow::Result;
use corelane_auth::{files, tls};
use corelane_proto::control::{
    CertificateRequest, IssuedCertificate, certificates_client::CertificatesClient,
};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::PrivateKeyDer;
use tokio::{
    sync::watch,
    time::{self, Instant},
};
use tonic::transport::Channel;

use super::operator::{Operator, TIMEOUT};
use crate::{common::call::until, ingress::Access};

const LAST_RETRY: Duration = Duration::from_mins(1);
/// So many namespaces' names fit in one request.
const HOSTS_BATCH: usize = 200;
/// Gathers the namespaces of a large configuration into few requests.
const HOSTS_PACE: Duration = Duration::from_millis(100);
const HOSTS_RETRY: Duration = Duration::from_secs(3);

/// For as long as one connection to the operator lasts.
pub(super) struct Certificates<'a> {
    operator: &'a Operator,
    access: &'a Access,
    channel: Channel,
}

impl<'a> Certificates<'a> {
    pub(super) fn new(operator: &'a Operator, access: &'a Access, channel: Channel) -> Self {
        Self {
            operator,
            access,
            channel,
        }
    }

    /// Gives the time until the next one is due.
    pub(super) async fn certify_node(&self) -> Result<Duration> {
        let (key, issued) = self.issue(Vec::new()).await?;
        let identity = tls::identity(files::certificates(&issued.certificate)?, key)?;
        (self.access).set_identity(identity, files::certificates(&issued.authorities)?)?;
        Ok(Duration::from_millis(issued.renew_after_millis))
    }

    /// A failure is no reason to leave the operator, since the last certificate is still good.
    pub(super) async fn renew_node(&self, mut delay: Duration) -> Result<Infallible> {
        loop {
            time::sleep(delay.mul_f32(rand::random_range(0.8..1.0))).await;
            let renewed = time::timeout(TIMEOUT, self.certify_node()).await;
            delay = match renewed.unwrap_or_else(|late| Err(late.into())) {
                Ok(delay) => delay,
                Err(error) => {
                    tracing::warn!("cannot renew the certificate yet: {error:#}");
                    delay.min(LAST_RETRY)
                }
            };
        }
    }

    /// Keeps one for the host names of each namespace that has functions.
    pub(super) async fn renew_hosts(
        &self,
        mut namespaces: watch::Receiver<HashMap<String, usize>>,
    ) -> Result<Infallible> {
        let Some(held) = self.access.host_certificates() else {
            return pending().await;
        };
        let mut due = HashMap::<String, Instant>::new();
        loop {
            let (wanted, now) = (namespaces.borrow_and_update().clone(), Instant::now());
            held.write()
                .retain(|namespace, _| wanted.contains_key(namespace));
            due.retain(|namespace, due| wanted.contains_key(namespace) && *due > now);
            let lacking = wanted.into_keys().filter(|it| !due.contains_key(it));
            for batch in lacking.collect::<Vec<_>>().chunks(HOSTS_BATCH) {
                let asking = time::timeout(TIMEOUT, self.certify_hosts(batch));
                let delay = asking.await.unwrap_or_else(|late| Err(late.into()));
                let delay = delay.unwrap_or_else(|error| {
                    tracing::warn!("no certificate for functions' host names yet: {error:#}");
                    HOSTS_RETRY
                });
                due.extend(batch.iter().map(|it| (it.clone(), now + delay)));
            }
            let next = due.values().min().copied();
            until(next, namespaces.changed()).await;
            time::sleep(HOSTS_PACE).await;
        }
    }

    /// Gives the time until they are due again.
    async fn certify_hosts(&self, namespaces: &[String]) -> Result<Duration> {
        let (key, issued) = self.issue(namespaces.to_vec()).await?;
        for (namespace, certificate) in issued.hosts {
            let identity = tls::identity(files::certificates(&certificate)?, key.clone_key())?;
            if let Some(held) = self.access.host_certificates() {
                held.write().insert(namespace, identity);
            }
        }
        Ok(Duration::from_millis(issued.renew_after_millis))
    }

    async fn issue(
        &self,
        namespaces: Vec<String>,
    ) -> Result<(PrivateKeyDer<'static>, IssuedCertificate)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let public_key = key.public_key_raw().to_vec();
        let request = self
            .operator
            .request(CertificateRequest {
                public_key,
                namespaces,
            })
            .await?;
        let issued = CertificatesClient::new(self.channel.clone())
            .issue(request)
            .await?;
        Ok((key.into(), issued.into_inner()))
    }
}
