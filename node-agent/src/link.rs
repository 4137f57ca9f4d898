//! The agent's end of the stream from the operator.
//!
//! It only ever passes configuration on, so calls do not notice when it breaks.

mod certificates;
mod config;
mod hosts;
mod listening;
mod lookups;
mod reports;

use std::{
    collections::HashMap,
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use corelane_proto::{
    control::{KEEP_ALIVE, MAX_MESSAGE_BYTES, SERVER_NAME, control_client::ControlClient},
    header,
};
use tokio::{
    sync::{mpsc, watch},
    time,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Status,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use self::listening::Heard;
use crate::{functions::warm_state::WarmStateFile, ingress::Access, node::Node};

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Short, since a dial may land on a standby, and the operator waits only so long for us.
const LAST_RETRY: Duration = Duration::from_secs(3);
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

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

struct Link {
    node: Node,
    access: Access,
    node_name: String,
    args: LinkArgs,
    endpoint: Endpoint,
    /// The policy in force, as it arrived.
    policy: watch::Sender<Option<Vec<u8>>>,
    /// How many functions each has, on any node.
    namespaces: watch::Sender<HashMap<String, usize>>,
}

/// Reconnects for ever. It fails only on an address that cannot work.
pub async fn run(
    node: Node,
    access: Access,
    node_name: String,
    state_dir: &Path,
    args: LinkArgs,
) -> Result<()> {
    let endpoint = Endpoint::from_shared(format!("https://{}", args.operator))
        .with_context(|| format!("--operator takes HOST:PORT, not {:?}", args.operator))?
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE);
    let link = Link {
        node,
        access,
        node_name,
        args,
        endpoint,
        policy: watch::Sender::new(None),
        namespaces: watch::Sender::default(),
    };
    link.node.observer().note_link(false);
    let mut heard = Heard::new(WarmStateFile::new(state_dir).is_from_first_release());
    let (mut delay, mut last_problem) = (FIRST_RETRY, String::new());
    loop {
        let began = time::Instant::now();
        let Err(error) = link.exchange(&mut heard).await;
        link.node.observer().note_link(false);
        if began.elapsed() > DIAL_TIMEOUT {
            (delay, last_problem) = (FIRST_RETRY, String::new());
        }
        let problem = match error.downcast_ref::<Status>() {
            Some(status) => status.message().to_owned(),
            None => format!("{error:#}"),
        };
        if problem != last_problem {
            tracing::warn!(
                "no link to the operator at {}: {problem}",
                link.args.operator
            );
            last_problem = problem;
        }
        time::sleep(delay.mul_f32(rand::random_range(0.5..1.0))).await;
        delay = LAST_RETRY.min(delay * 2);
    }
}

impl Link {
    async fn exchange(&self, heard: &mut Heard) -> Result<Infallible> {
        let (reports, outgoing) = mpsc::channel(1);
        // What this says is what later reports are compared with.
        let mut told = HashMap::new();
        reports
            .send(self.report(self.node.functions(), &mut told)?)
            .await?;
        let opening = async {
            let channel = self.dial().await?;
            // First, so that a node that turns ready can be called.
            let renewal = self.certify(channel.clone()).await?;
            let client = ControlClient::new(channel.clone());
            let mut client = client.max_decoding_message_size(MAX_MESSAGE_BYTES);
            let request = self.request(ReceiverStream::new(outgoing)).await?;
            anyhow::Ok((client.sync(request).await?.into_inner(), channel, renewal))
        };
        let opened = time::timeout(DIAL_TIMEOUT, opening).await;
        let (configs, channel, renewal) = opened.context("it does not answer")??;
        tracing::info!("connected to the operator");
        self.node.observer().note_link(true);
        let (answers, digests) = mpsc::channel(64);
        tokio::select! {
            end = self.listen(configs, heard, answers) => end,
            end = self.speak(reports, told, digests) => end,
            end = self.certify_hosts(channel.clone()) => end,
            end = self.renew(channel, renewal) => end,
        }
    }

    async fn dial(&self) -> Result<Channel> {
        let authority = Certificate::from_pem(read(&self.args.operator_ca).await?);
        let tls = ClientTlsConfig::new()
            .ca_certificate(authority)
            .domain_name(SERVER_NAME);
        let channel = self.endpoint.clone().tls_config(tls)?.connect().await;
        channel.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
    }

    async fn request<T>(&self, message: T) -> Result<Request<T>> {
        let mut request = Request::new(message);
        let bearer = format!("Bearer {}", read(&self.args.operator_token).await?);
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
