//! The agent's end of the stream from the operator.
//!
//! It only ever passes configuration on, so calls do not notice when it breaks.

mod certificates;
mod config;
mod hosts;
mod lookups;

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use corelane_crds::FunctionReport;
use corelane_proto::{
    control::{
        Config, Deployment, Digest, KEEP_ALIVE, MAX_MESSAGE_BYTES, Report, SERVER_NAME,
        control_client::ControlClient,
    },
    header,
};
use tokio::{
    sync::{mpsc, watch},
    time,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Status, Streaming,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use crate::{Access, Node};

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Short, since a dial may land on a standby, and the operator waits only so long for us.
const LAST_RETRY: Duration = Duration::from_secs(3);
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// Gathers the changes of a busy node into fewer reports.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
const TOKEN_INTERVAL: Duration = Duration::from_mins(1);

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
pub async fn run(node: Node, access: Access, node_name: String, args: LinkArgs) -> Result<()> {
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
    let mut uids = HashMap::new();
    let (mut delay, mut last_problem) = (FIRST_RETRY, String::new());
    loop {
        let began = time::Instant::now();
        let Err(error) = link.exchange(&mut uids).await;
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
    async fn exchange(&self, uids: &mut HashMap<String, String>) -> Result<Infallible> {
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
        let (answers, digests) = mpsc::channel(64);
        tokio::select! {
            end = self.listen(configs, uids, answers) => end,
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

    async fn listen(
        &self,
        mut configs: Streaming<Config>,
        uids: &mut HashMap<String, String>,
        answers: mpsc::Sender<Digest>,
    ) -> Result<Infallible> {
        let mut unconfirmed: HashSet<_> = uids.keys().cloned().collect();
        let mut pool = String::new();
        while let Some(mut config) = configs.message().await? {
            if let Some(json) = config.policy {
                match config::policy(&json) {
                    Ok(policy) => {
                        self.node.set_policy(policy).await;
                        self.policy.send_replace(Some(json));
                    }
                    Err(error) => tracing::error!("keeping the last policy: {error}"),
                }
            }
            if let Some(membership) = config.membership {
                pool.clone_from(&membership.pool);
                self.node.follow_membership(membership).await;
            }
            lookups::start(&self.node, config.lookups, &answers);
            for (key, deployment) in config.functions {
                unconfirmed.remove(&key);
                let former = uids.insert(key.clone(), deployment.uid.clone());
                self.count_host(&key, former.is_none().into());
                let is_new = former.is_some_and(|uid| uid != deployment.uid);
                self.deploy(&key, deployment, is_new, &pool);
            }
            if config.complete {
                config.removed.extend(unconfirmed.drain());
            }
            for key in config.removed {
                if uids.remove(&key).is_some() {
                    self.count_host(&key, -1);
                }
                self.access.set_public(&key, false);
                self.node.set_elsewhere(&key, Vec::new());
                self.node.remove(&key);
            }
            if config.complete {
                self.node.mark_configured();
            }
        }
        bail!("it closed the stream")
    }

    fn deploy(&self, key: &str, mut deployment: Deployment, is_new: bool, own_pool: &str) {
        self.access.set_public(key, deployment.public);
        if !deployment.pools.is_empty() {
            self.node.set_elsewhere(key, deployment.pools);
            return self.node.remove(key);
        }
        if is_new {
            self.node.remove(key);
        }
        let tokens = serde_json::from_slice(&deployment.tokens).unwrap_or_default();
        (self.node).set_tokens(key, tokens, deployment.tokens_coming);
        let (rollout, is_partial) = config::rollout(&deployment.rollout);
        self.node.deploy(key, rollout);
        if is_partial {
            // The cause might quote a Secret.
            tracing::error!("{key}: this agent is too old for a revision of it");
            // A newer agent beside it may not be.
            deployment.pools.push(own_pool.to_owned());
        }
        self.node.set_elsewhere(key, deployment.pools);
    }

    async fn speak(
        &self,
        reports: mpsc::Sender<Report>,
        mut told: HashMap<String, FunctionReport>,
        mut answers: mpsc::Receiver<Digest>,
    ) -> Result<Infallible> {
        let mut policy = self.policy.subscribe();
        let mut tokens = time::interval(TOKEN_INTERVAL);
        let mut last = Report::default();
        loop {
            let mut digests = Vec::new();
            let (changed, token) = tokio::select! {
                1.. = answers.recv_many(&mut digests, 64) => (Vec::new(), None),
                changed = self.node.changed_functions() => (changed, None),
                _ = policy.changed() => (Vec::new(), None),
                _ = tokens.tick() => {
                    // Looking at them all again forgets the functions that were removed.
                    (told.keys().cloned().collect(), read(&self.args.operator_token).await.ok())
                }
            };
            let report = Report {
                token,
                digests,
                ..self.report(changed, &mut told)?
            };
            if report != last {
                (last.node, last.policy) = (report.node.clone(), report.policy.clone());
                if reports.send(report).await.is_err() {
                    // The listening half learns why.
                    return std::future::pending().await;
                }
            }
            time::sleep(REPORT_INTERVAL).await;
        }
    }

    /// Leaves out the functions of which the operator has been `told` the same.
    fn report(
        &self,
        keys: Vec<String>,
        told: &mut HashMap<String, FunctionReport>,
    ) -> Result<Report> {
        let mut functions = HashMap::new();
        for key in keys {
            let report = self
                .node
                .function_report(&key)
                .filter(FunctionReport::has_news);
            if told.remove(&key) != report {
                functions.insert(
                    key.clone(),
                    serde_json::to_vec(&report.clone().unwrap_or_default())?,
                );
            }
            told.extend(report.map(|report| (key, report)));
        }
        Ok(Report {
            node: serde_json::to_vec(&self.node.report())?,
            policy: self.policy.borrow().clone(),
            functions,
            token: None,
            digests: Vec::new(),
        })
    }
}

async fn read(path: &Path) -> Result<String> {
    let text = tokio::fs::read_to_string(path).await;
    Ok(text
        .with_context(|| format!("cannot read {}", path.display()))?
        .trim()
        .into())
}
