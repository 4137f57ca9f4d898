//! Issues the certificates of this replica and of the agents.

mod authorities;
mod store;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use corelane_auth::tls::{self, AGENT_NAME, Clients};
use corelane_crds::Domain;
use corelane_model::parse_duration;
use corelane_proto::control::{CertificateRequest, IssuedCertificate, SERVER_NAME};
use parking_lot::Mutex;
use rcgen::{
    CertificateParams, DnType, ExtendedKeyUsagePurpose as Usage, KeyPair, PKCS_ECDSA_P256_SHA256,
    PublicKeyData, SignatureAlgorithm,
};
use rustls::ServerConfig;
use tokio::time;

use self::authorities::Authorities;
use crate::{
    cluster::Cluster,
    metrics::{self, Action},
    retry::retry,
};

const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);
const LONGEST_LIFETIME: Duration = Duration::from_hours(100 * 365 * 24);
/// Agents learn of a new authority as they renew.
const LONGEST_RENEWAL: Duration = Duration::from_hours(1);
const LONGEST_REFRESH: Duration = Duration::from_mins(1);
/// An uncompressed point of P-256.
const PUBLIC_KEY_BYTES: usize = 65;

#[derive(clap::Args)]
pub(crate) struct CertificateArgs {
    /// How long the agents' and the operator's certificates last
    #[arg(long, value_name = "TIME", default_value = "168h", value_parser = parse_duration)]
    certificate_lifetime: Duration,
    /// How long an authority lasts. Its successor is published half way
    #[arg(long, value_name = "TIME", default_value = "87600h", value_parser = parse_duration)]
    ca_lifetime: Duration,
    /// A DNS name or IP address for the agents' certificates, beside the Services'; may repeat
    #[arg(long = "certificate-name", value_name = "NAME")]
    certificate_names: Vec<String>,
    /// Agents get a certificate for *.NAMESPACE.DOMAIN of each namespace with functions
    #[arg(long)]
    domain: Option<Domain>,
}

impl CertificateArgs {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.certificate_lifetime >= SHORTEST_LIFETIME,
            "--certificate-lifetime must be at least 10s"
        );
        ensure!(
            self.certificate_lifetime <= self.ca_lifetime / 4
                && self.ca_lifetime <= LONGEST_LIFETIME,
            "--ca-lifetime must be at least four times --certificate-lifetime, and at most 100 years"
        );
        let names = CertificateParams::new(self.certificate_names.clone());
        ensure!(names.is_ok(), "--certificate-name must be ASCII");
        Ok(())
    }
}

pub(crate) struct Certificates {
    args: CertificateArgs,
    cluster: Cluster,
    authorities: Mutex<Authorities>,
    serving: Mutex<Arc<ServerConfig>>,
}

impl Certificates {
    pub(crate) async fn start(args: CertificateArgs, cluster: &Cluster) -> anyhow::Result<Self> {
        let authorities = || store::load(cluster, args.ca_lifetime);
        let authorities = retry("get the certificate authority", authorities).await;
        Ok(Self {
            serving: serving(&authorities, args.certificate_lifetime)?.into(),
            authorities: authorities.into(),
            cluster: cluster.clone(),
            args,
        })
    }

    /// Every replica does this, with or without the lease, and goes on without the API server.
    pub(crate) async fn keep_fresh(&self) -> anyhow::Result<Infallible> {
        let lifetime = self.args.certificate_lifetime;
        let interval = LONGEST_REFRESH.min(lifetime / 5);
        loop {
            time::sleep(interval).await;
            let latest = time::timeout(interval, store::load(&self.cluster, self.args.ca_lifetime));
            match latest.await.unwrap_or_else(|late| Err(late.into())) {
                Ok(latest) => *self.authorities.lock() = latest,
                Err(error) => {
                    Action::Other.failed();
                    tracing::warn!("cannot refresh the authority: {error:#}");
                }
            }
            let renewed = serving(&self.authorities.lock(), lifetime)?;
            *self.serving.lock() = renewed;
        }
    }

    pub(crate) fn serving(&self) -> Arc<ServerConfig> {
        self.serving.lock().clone()
    }

    pub(crate) fn for_agent(
        &self,
        node: &str,
        request: &CertificateRequest,
    ) -> anyhow::Result<IssuedCertificate> {
        let key = &request.public_key;
        ensure!(key.len() == PUBLIC_KEY_BYTES, "the key is not of P-256");
        let mut names = service_names(&self.cluster);
        names.extend([AGENT_NAME, "localhost", "127.0.0.1", "::1"].map(String::from));
        names.extend(self.args.certificate_names.iter().cloned());
        let mut params = CertificateParams::new(names)?;
        // X.509 bounds it.
        let name = &node[..node.floor_char_boundary(64)];
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![Usage::ServerAuth, Usage::ClientAuth];

        let (authorities, lifetime) = (self.authorities.lock(), self.args.certificate_lifetime);
        let issued = authorities.issue(params, &AgentKey(key), SystemTime::now(), lifetime)?;
        let for_hosts = |namespace: &String| {
            let domain = self
                .args
                .domain
                .as_ref()
                .context("the operator has no --domain")?;
            let mut params = CertificateParams::new([domain.wildcard(namespace)?])?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.extended_key_usages = vec![Usage::ServerAuth];
            let issued = authorities.issue(params, &AgentKey(key), SystemTime::now(), lifetime)?;
            anyhow::Ok((namespace.clone(), issued.pem()))
        };
        Ok(IssuedCertificate {
            hosts: request
                .namespaces
                .iter()
                .map(for_hosts)
                .collect::<Result<_, _>>()?,
            certificate: issued.pem(),
            authorities: authorities.bundle(),
            renew_after_millis: LONGEST_RENEWAL.min(lifetime / 3).as_millis() as u64,
        })
    }
}

/// Every name of the Services that lead to agents.
fn service_names(cluster: &Cluster) -> Vec<String> {
    let namespace = &cluster.args().namespace;
    let forms = |name: String| {
        let longer =
            ["", ".svc", ".svc.cluster.local"].map(|end| format!("{name}.{namespace}{end}"));
        longer.into_iter().chain([name])
    };
    let services = [cluster.args().name.clone(), cluster.own_name("headless")];
    services.into_iter().flat_map(forms).collect()
}

fn serving(authorities: &Authorities, lifetime: Duration) -> anyhow::Result<Arc<ServerConfig>> {
    let mut params = CertificateParams::new([SERVER_NAME.to_owned()])?;
    (params.distinguished_name).push(DnType::CommonName, SERVER_NAME);
    params.extended_key_usages = vec![Usage::ServerAuth];
    metrics::note_authority(authorities.expires());
    let key = KeyPair::generate()?;
    let issued = authorities.issue(params, &key, SystemTime::now(), lifetime)?;
    let identity = tls::identity(vec![issued.into()], key.into())?;
    tls::server(&identity, Clients::Anonymous)
}

struct AgentKey<'a>(&'a [u8]);

impl PublicKeyData for AgentKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}
