//! The stream of one authenticated agent.

use std::{convert::Infallible, sync::Arc, time::Duration};

use corelane_auth::Refusal;
use corelane_model::Rollout;
use corelane_proto::control;
use tokio::{
    sync::{mpsc, oneshot},
    time::{self, Instant},
};
use tonic::{Status, Streaming};

use crate::{
    cluster::AgentTokens,
    index::{Config, Report},
    leader::{FromAgent, Handle, Session},
};

/// How long a stream may outlive the pod whose token opened it.
const REVIEW_INTERVAL: Duration = Duration::from_mins(10);

type Configs = mpsc::Sender<Result<control::Config, Status>>;

pub(super) struct Agent {
    pub(super) session: Session,
    pub(super) leader: Handle,
    pub(super) tokens: Arc<AgentTokens>,
}

impl Agent {
    pub(super) async fn run(
        self,
        token: String,
        reports: Streaming<control::Report>,
        configs: Configs,
    ) {
        let node = &self.session.node;
        tracing::info!("the agent of {node} connected");
        let Err(end) = self.exchange(token, reports, &configs).await;
        tracing::info!("the agent of {node} disconnected: {}", end.message());
        let _ = self.tell(FromAgent::Gone).await;
        let _ = configs.try_send(Err(end));
    }

    async fn exchange(
        &self,
        token: String,
        mut reports: Streaming<control::Report>,
        configs: &Configs,
    ) -> Result<Infallible, Status> {
        let first = decode(reports.message().await?.ok_or_else(closed)?)?;
        self.tell(FromAgent::Connected(first)).await?;
        tokio::select! {
            end = self.listen(token, reports) => end,
            end = self.speak(configs) => end,
        }
    }

    async fn listen(
        &self,
        mut token: String,
        mut reports: Streaming<control::Report>,
    ) -> Result<Infallible, Status> {
        let mut reviews = time::interval_at(Instant::now() + REVIEW_INTERVAL, REVIEW_INTERVAL);
        loop {
            tokio::select! {
                report = reports.message() => {
                    let mut report = report?.ok_or_else(closed)?;
                    token = report.token.take().unwrap_or(token);
                    self.tell(FromAgent::Reported(decode(report)?)).await?;
                }
                _ = reviews.tick() => {
                    let checked = self.tokens.check(&token, &self.session.node).await;
                    if let Err(Refusal::Unauthenticated(refusal)) = checked {
                        return Err(Status::unauthenticated(refusal));
                    }
                }
            }
        }
    }

    /// Asks for a config only when the last one is on its way, so a slow agent costs no memory.
    async fn speak(&self, configs: &Configs) -> Result<Infallible, Status> {
        loop {
            let room = configs.reserve().await.map_err(|_| closed())?;
            let (reply, config) = oneshot::channel();
            self.tell(FromAgent::Wants(reply)).await?;
            let config = config.await.map_err(|_| dismissed())?;
            let encoded = encode(config).map_err(|error| Status::internal(error.to_string()))?;
            tracing::debug!(
                node = &*self.session.node,
                functions = encoded.functions.len() + encoded.removed.len(),
                policy = encoded.policy.is_some(),
                "sending"
            );
            room.send(Ok(encoded));
        }
    }

    async fn tell(&self, message: FromAgent) -> Result<(), Status> {
        let sent = self.leader.send((self.session.clone(), message)).await;
        sent.map_err(|_| dismissed())
    }
}

fn closed() -> Status {
    Status::cancelled("it closed the stream")
}

fn dismissed() -> Status {
    Status::unavailable("the lease is lost, the Node does not exist, or it has a newer agent")
}

fn decode(report: control::Report) -> Result<Report, Status> {
    let decode = || {
        let functions = report.functions.iter();
        let function =
            |(key, json): (&String, &Vec<u8>)| Ok((key.clone(), serde_json::from_slice(json)?));
        serde_json::Result::Ok(Report {
            node: serde_json::from_slice(&report.node)?,
            policy: report
                .policy
                .as_deref()
                .map(serde_json::from_slice)
                .transpose()?,
            functions: functions.map(function).collect::<serde_json::Result<_>>()?,
            digests: report.digests.clone(),
        })
    };
    decode().map_err(|error| Status::invalid_argument(format!("unreadable report: {error}")))
}

fn encode(config: Config) -> serde_json::Result<control::Config> {
    let mut encoded = control::Config {
        policy: config.policy.as_ref().map(serde_json::to_vec).transpose()?,
        cluster_ranges: (config.ranges.as_deref().map(serde_json::to_vec)).transpose()?,
        complete: config.complete,
        membership: config.membership,
        lookups: (config.lookups.iter().map(serde_json::to_vec)).collect::<Result<_, _>>()?,
        ..control::Config::default()
    };
    for (key, deployment) in config.functions {
        let Some(deployment) = deployment else {
            encoded.removed.push(key.to_string());
            continue;
        };
        let rollout = serde_json::to_vec(&Rollout {
            stable: deployment.stable.as_deref().cloned(),
            candidate: deployment.candidate.as_deref().cloned(),
        })?;
        let deployment = control::Deployment {
            uid: deployment.uid,
            public: deployment.public,
            rollout,
            pools: deployment.pools.iter().map(ToString::to_string).collect(),
            tokens: serde_json::to_vec(&deployment.tokens)?,
            tokens_coming: deployment.tokens_coming,
        };
        encoded.functions.insert(key.to_string(), deployment);
    }
    Ok(encoded)
}
