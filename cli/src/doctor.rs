//! `corelane doctor`: what keeps Corelane from working, and the fix. It changes nothing.

mod agents;
mod certificates;
mod findings;
mod machine;
mod pods;
mod rights;

use self::{
    findings::{Check, Findings},
    machine::Machine,
};
use crate::{client::Target, cluster::Installation, format::Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    let target = &args.target;
    if target.is_cluster() {
        args.machine.refuse()?;
        check_cluster(target, &mut findings).await;
    } else if target.has_address() {
        args.machine.refuse()?;
        agents::check(&target.open().await?, false, &mut findings).await;
    } else {
        args.machine.check(&mut findings).await;
    }
    findings.report(args.format)
}

/// It ends at a fault that leaves no way to the rest.
async fn check_cluster(target: &Target, findings: &mut Findings) -> Option<()> {
    let logged_in = async {
        let cluster = target.cluster().await?;
        anyhow::Ok((cluster.user().await?, Installation::find(&cluster).await?))
    };
    let fix = "Check --context and --kubeconfig, and that `kubectl version` works.";
    let (user, installation) = findings.need(Check::Cluster, logged_in.await, fix)?;
    let (cluster, release) = (&installation.cluster, &installation.release);
    let (url, namespace) = (&cluster.url, &installation.namespace);
    let found = format!("you are {user} at {url}, with the release {release} in {namespace}");
    findings.ok(Check::Cluster, found);

    let pods = pods::check(&installation, target.has_address(), findings).await;
    rights::check(&installation, findings).await;
    let fix = format!(
        "The operator publishes the authority, and a role of the chart lets you read it:\n  {}\n  {}",
        installation.operator_logs(),
        installation.upgrade("")
    );
    let trusted = findings.need(Check::Certificates, installation.authorities().await, &fix)?;
    certificates::check_authorities(&installation, &trusted, findings);

    let fix = "Check --ca and --token-file.";
    let destination = findings.need(Check::Rbac, target.open_cluster(cluster).await, fix)?;
    if pods.any_runs || target.has_address() {
        agents::check(&destination, pods.want_exclusive_cores, findings).await;
    }
    Some(())
}
