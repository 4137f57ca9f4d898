//! Keeps the node's certificate fresh. Each has a new key, which never leaves this process.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use corelane_auth::{files, tls};
use corelane_proto::control::{
    CertificateRequest, IssuedCertificate, certificates_client::CertificatesClient,
};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::PrivateKeyDer;
use tokio::time;
use tonic::transport::Channel;

use super::{DIAL_TIMEOUT, Link};

const LAST_RETRY: Duration = Duration::from_mins(1);

impl Link {
    /// Gives the time until the next one is due.
    pub(super) async fn certify(&self, channel: Channel) -> Result<Duration> {
        let (key, issued) = self.issue(channel, Vec::new()).await?;
        let identity = tls::identity(files::certificates(&issued.certificate)?, key)?;
        (self.access).set_identity(identity, files::certificates(&issued.authorities)?)?;
        Ok(Duration::from_millis(issued.renew_after_millis))
    }

    pub(super) async fn issue(
        &self,
        channel: Channel,
        namespaces: Vec<String>,
    ) -> Result<(PrivateKeyDer<'static>, IssuedCertificate)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let public_key = key.public_key_raw().to_vec();
        let request = self
            .request(CertificateRequest {
                public_key,
                namespaces,
            })
            .await?;
        let issued = CertificatesClient::new(channel).issue(request).await?;
        Ok((key.into(), issued.into_inner()))
    }

    /// A failure is no reason to leave the operator, since the last certificate is still good.
    pub(super) async fn renew(&self, channel: Channel, mut delay: Duration) -> Result<Infallible> {
        loop {
            time::sleep(delay.mul_f32(rand::random_range(0.8..1.0))).await;
            let renewed = time::timeout(DIAL_TIMEOUT, self.certify(channel.clone())).await;
            delay = match renewed.unwrap_or_else(|late| Err(late.into())) {
                Ok(delay) => delay,
                Err(error) => {
                    tracing::warn!("cannot renew the certificate yet: {error:#}");
                    delay.min(LAST_RETRY)
                }
            };
        }
    }
}
