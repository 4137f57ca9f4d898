//! Where the operator is, and how this agent proves itself to it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use corelane_proto::{
    control::{KEEP_ALIVE, SERVER_NAME},
    header,
};
use tonic::{
    Request,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

/// How long the operator has to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct LinkArgs {
    /// Where the operator listens
    #[arg(long, env = "CORELANE_OPERATOR", value_name = "HOST:PORT")]
    operator: String,
    /// The authority of the operator's certificate
    #[arg(long, default_value = "/var/run/corelane/ca/ca.crt")]
    operator_ca: PathBuf,
    /// This pod's ServiceAccount token, for the audience corelane-operator
    #[arg(long, default_value = "/var/run/corelane/token/token")]
    operator_token: PathBuf,
}

pub(super) struct Operator {
    args: LinkArgs,
    endpoint: Endpoint,
    node_name: String,
}

impl Operator {
    pub(super) fn new(args: LinkArgs, node_name: String) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("https://{}", args.operator))
            .with_context(|| format!("--operator takes HOST:PORT, not {:?}", args.operator))?
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        Ok(Self {
            args,
            endpoint,
            node_name,
        })
    }

    pub(super) fn address(&self) -> &str {
        &self.args.operator
    }

    /// It is read each time, since the kubelet renews it.
    pub(super) async fn token(&self) -> Result<String> {
        read(&self.args.operator_token).await
    }

    pub(super) async fn dial(&self) -> Result<Channel> {
        let authority = Certificate::from_pem(read(&self.args.operator_ca).await?);
        let tls = ClientTlsConfig::new()
            .ca_certificate(authority)
            .domain_name(SERVER_NAME);
        let channel = self.endpoint.clone().tls_config(tls)?.connect().await;
        channel.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
    }

    pub(super) async fn request<T>(&self, message: T) -> Result<Request<T>> {
        let mut request = Request::new(message);
        let bearer = format!("Bearer {}", self.token().await?);
        request
            .metadata_mut()
            .insert("authorization", bearer.parse()?);
        request
            .metadata_mut()
            .insert(header::NODE, self.node_name.parse()?);
        Ok(request)
    }
}

async fn read(path: &Path) -> Result<String> {
    let text = tokio::fs::read_to_string(path).await;
    Ok(text
        .with_context(|| format!("cannot read {}", path.display()))?
        .trim()
        .into())
}
