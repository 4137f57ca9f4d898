//! The flags that choose how a node knows its callers.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use corelane_auth::{Decisions, tls};
use corelane_crds::Domain;
use corelane_model::parse_duration;

use super::{key_store::Paths, mode::Mode};

#[derive(clap::Args, Default)]
struct TlsArgs {
    /// The certificate to serve, followed by any intermediates, in PEM. Changes are picked up
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authorities of gateways' client certificates, in PEM
    #[arg(long, value_name = "FILE")]
    gateway_ca: Option<PathBuf>,
    /// Lets NAME.NAMESPACE.DOMAIN reach a function at /
    #[arg(long)]
    domain: Option<Domain>,
}

impl TlsArgs {
    fn paths(self) -> Paths {
        Paths {
            certificate_and_key: self.tls_cert.zip(self.tls_key),
            gateway_authorities: self.gateway_ca,
            ..Paths::default()
        }
    }
}

#[derive(clap::Args, Default)]
pub struct StandaloneAccessArgs {
    #[command(flatten)]
    tls: TlsArgs,
    /// Holds the token that callers and peers must show. Changes are picked up
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The authorities of peers' certificates, in PEM [default: --tls-cert]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    peer_ca: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ClusterAccessArgs {
    #[command(flatten)]
    tls: TlsArgs,
    /// Also take calls without TLS, as from a service mesh's sidecar
    #[arg(long)]
    allow_cleartext: bool,
    /// How long the API server's word on a caller is good for
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration)]
    access_cache_time: Duration,
}

/// What either set of flags comes to.
pub(super) struct Settings {
    pub(super) mode: Mode,
    pub(super) paths: Paths,
    pub(super) takes_cleartext: bool,
    pub(super) domain: Option<Domain>,
}

impl Settings {
    pub(super) fn standalone(
        args: StandaloneAccessArgs,
        listen: SocketAddr,
    ) -> anyhow::Result<Self> {
        let (has_tls, has_token) = (args.tls.tls_cert.is_some(), args.token_file.is_some());
        let is_guarded = has_tls && has_token;
        ensure!(
            listen.ip().is_loopback() || is_guarded,
            "to listen beyond loopback, give --tls-cert, --tls-key and --token-file"
        );
        ensure!(
            args.tls.gateway_ca.is_none() || is_guarded,
            "--gateway-ca needs --tls-cert, --tls-key and --token-file"
        );
        let domain = args.tls.domain.clone();
        let paths = Paths {
            peer_authorities: args.peer_ca.or(args.tls.tls_cert.clone()),
            token: args.token_file,
            ..args.tls.paths()
        };
        let mode = match has_token {
            true => Mode::SharedToken,
            false => Mode::Loopback,
        };
        Ok(Self {
            mode,
            paths,
            takes_cleartext: !has_tls,
            domain,
        })
    }

    pub(super) async fn in_cluster(args: ClusterAccessArgs) -> anyhow::Result<Self> {
        ensure!(
            args.access_cache_time >= Duration::from_secs(1),
            "--access-cache-time must be at least 1s"
        );
        tls::install_provider();
        let config = kube::Config::infer().await;
        let mut config =
            config.context("cannot find the cluster: run in a pod, or set KUBECONFIG")?;
        // A retry would bypass the limits on reviews.
        config.default_retry = false;
        let decisions = Decisions::new(config.try_into()?, args.access_cache_time);
        let domain = args.tls.domain.clone();
        Ok(Self {
            mode: Mode::Kubernetes(decisions.into()),
            paths: args.tls.paths(),
            takes_cleartext: args.allow_cleartext,
            domain,
        })
    }
}
