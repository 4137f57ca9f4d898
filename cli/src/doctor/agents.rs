//! What the agents themselves say, over the way that calls take.

use corelane_lab::text::counted;
use corelane_model::NodeReport;
use serde::Deserialize;

use super::{Check, Findings, findings::Found};
use crate::{
    client::{Channel, Destination},
    exit::Exit,
};

#[derive(Deserialize)]
struct Status {
    node: NodeReport,
}

/// What the pages of an agent that we reached say.
struct Answers {
    is_verified: bool,
    readiness: anyhow::Result<()>,
    status: anyhow::Result<Status>,
}

pub(super) async fn check(
    destination: &Destination,
    want_exclusive_cores: bool,
    findings: &mut Findings,
) {
    let page = format!("/statusz?namespace={}", destination.scope(false));
    let ask = async |channel: Channel| {
        let status = async { Ok(serde_json::from_slice(&channel.get(&page).await?)?) };
        Ok(Answers {
            is_verified: channel.uses_tls(),
            readiness: channel.get("/readyz").await.map(drop),
            status: status.await,
        })
    };
    let answers = findings.need(Check::Agents, destination.ask_all(ask).await, "Try again.");
    for (node, answers) in answers.into_iter().flatten() {
        match answers {
            Ok(answers) => answers.judge(destination, &node, want_exclusive_cores, findings),
            Err(error) => unreached(&error, findings).on(&node),
        }
    }
}

fn unreached<'a>(error: &anyhow::Error, findings: &'a mut Findings) -> Found<'a> {
    let (check, fix) = match Exit::Access.is(error) {
        true if error.to_string().contains("pods/portforward") => (Check::Rbac, ""),
        true => (
            Check::Certificates,
            "For a certificate of your own, give --ca and --server-name. The operator's expire \
             while it is away, and need right clocks.",
        ),
        false => (
            Check::Agents,
            "See that the node is up, and that the API server or --addr reaches it. An agent has \
             no certificate until it reaches the operator.",
        ),
    };
    findings.error(check, error, fix)
}

impl Answers {
    fn judge(
        self,
        destination: &Destination,
        node: &str,
        want_exclusive_cores: bool,
        findings: &mut Findings,
    ) {
        if self.is_verified {
            let found = "the agent's certificate is valid";
            findings.ok(Check::Certificates, found).on(node);
        }
        let fix = "If it lasts, the logs of the agent and the operator say why.";
        match self.readiness {
            Ok(()) => findings.ok(Check::Agents, "ready").on(node),
            Err(error) => {
                (findings.error(Check::Agents, &error.context("not ready"), fix)).on(node)
            }
        }
        let account = destination.account();
        match self.status {
            Ok(status) => {
                let token = account.map(|account| format!("the token of {account} works"));
                let found = token.unwrap_or("you may read the node's status".to_owned());
                findings.ok(Check::Rbac, found).on(node);
                judge_node(&status.node, node, want_exclusive_cores, findings);
            }
            Err(error) => {
                let fix = match account.filter(|_| Exit::Access.is(&error)) {
                    Some(account) => account.grant(),
                    None => "Check --token-file, and that agents reach the API server. A \
                             standalone node with no token answers only root."
                        .to_owned(),
                };
                findings.error(Check::Rbac, &error, &fix).on(node);
            }
        }
    }
}

fn judge_node(report: &NodeReport, node: &str, want_exclusive: bool, findings: &mut Findings) {
    let cores = counted(report.cpus.len(), "core");
    let found = match (report.exclusive, want_exclusive) {
        (true, _) => findings.ok(Check::CpuManager, format!("{cores}, exclusive")),
        (false, false) => findings.ok(Check::CpuManager, format!("{cores}, shared with others")),
        (false, true) => findings.fault(
            Check::CpuManager,
            "agent.exclusiveCores is set, but the kubelet grants no cores",
            "Give the kubelet `cpuManagerPolicy: static` and `reservedSystemCPUs`, drain the \
             node, remove /var/lib/kubelet/cpu_manager_state and restart the kubelet.",
        ),
    };
    found.on(node);
    if let Some(problem) = &report.runtime_problem {
        let fix = "Install or mend it on the node, or change the FunctionPolicy's `runtime`.";
        findings.fault(Check::Containerd, problem, fix).on(node);
    }
    if let Some(problem) = &report.egress_problem {
        let fix = "The kernel needs veth, and nftables with `fib`.";
        findings.fault(Check::Egress, problem, fix).on(node);
    }
}
