//! The agent's end of the stream from the operator.
//!
//! It only ever passes configuration on, so calls do not notice when it breaks.

mod applier;
mod certificates;
mod config;
mod lookups;
mod operator;
mod reports;

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::{Context, Result};
use corelane_proto::control::{MAX_MESSAGE_BYTES, control_client::ControlClient};
use tokio::{sync::mpsc, time};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

pub use self::operator::LinkArgs;
use self::{
    applier::Applier,
    certificates::Certificates,
    operator::{Operator, TIMEOUT},
    reports::Reporter,
};
use crate::{functions::warm_state::WarmStateFile, ingress::Access, node::Node};

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Short, since a dial may land on a standby, and the operator waits only so long for us.
const LAST_RETRY: Duration = Duration::from_secs(3);

/// Reconnects for ever. It fails only on an address that cannot work.
pub async fn run(
    node: Node,
    access: Access,
    node_name: String,
    state_dir: &Path,
    args: LinkArgs,
) -> Result<()> {
    let operator = Operator::new(args, node_name)?;
    let follows_first_release = WarmStateFile::new(state_dir).is_from_first_release();
    let mut applier = Applier::new(node.clone(), access.clone(), follows_first_release);
    let (mut delay, mut last_problem) = (FIRST_RETRY, String::new());
    node.observer().note_link(false);
    loop {
        let began = time::Instant::now();
        let Err(error) = exchange(&operator, &node, &access, &mut applier).await;
        node.observer().note_link(false);
        if began.elapsed() > TIMEOUT {
            (delay, last_problem) = (FIRST_RETRY, String::new());
        }
        let problem = match error.downcast_ref::<Status>() {
            Some(status) => status.message().to_owned(),
            None => format!("{error:#}"),
        };
        if problem != last_problem {
            tracing::warn!(
                "no link to the operator at {}: {problem}",
                operator.address()
            );
            last_problem = problem;
        }
        time::sleep(delay.mul_f32(rand::random_range(0.5..1.0))).await;
        delay = LAST_RETRY.min(delay * 2);
    }
}

/// One stream, from its dial to whatever breaks it.
async fn exchange(
    operator: &Operator,
    node: &Node,
    access: &Access,
    applier: &mut Applier,
) -> Result<Infallible> {
    let (reports, outgoing) = mpsc::channel(1);
    let mut reporter = Reporter::new(node, operator, applier.policy());
    reports.send(reporter.report(node.functions())?).await?;
    let opening = async {
        let channel = operator.dial().await?;
        let certificates = Certificates::new(operator, access, channel.clone());
        // First, so that a node that turns ready can be called.
        let renewal = certificates.certify_node().await?;
        let mut client = ControlClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let request = operator.request(ReceiverStream::new(outgoing)).await?;
        anyhow::Ok((
            client.sync(request).await?.into_inner(),
            certificates,
            renewal,
        ))
    };
    let opened = time::timeout(TIMEOUT, opening).await;
    let (configs, certificates, renewal) = opened.context("it does not answer")??;
    tracing::info!("connected to the operator");
    node.observer().note_link(true);
    let ((answers, digests), namespaces) = (mpsc::channel(64), applier.namespaces());
    tokio::select! {
        end = applier.follow(configs, answers) => end,
        end = reporter.run(reports, digests) => end,
        end = certificates.renew_hosts(namespaces) => end,
        end = certificates.renew_node(renewal) => end,
    }
}
