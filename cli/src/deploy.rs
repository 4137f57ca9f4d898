//! `corelane deploy`: creates or updates a Function, and waits for it to start.

mod apply;
mod rollout;
mod spec;

use std::time::Duration;

use anyhow::Context;
use corelane_crds::{Function, RESTART_ANNOTATION};
use corelane_model::parse_duration;
use jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
};
use serde_json::json;

use self::{apply::apply, rollout::Rollout, spec::Spec};
use crate::{
    cluster::{Cluster, Kubeconfig},
    format::{Format, print_json, print_text},
    name, program,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The function, as NAME or NAMESPACE/NAME
    function: String,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = name::label)]
    namespace: Option<String>,
    /// Changes nothing: `deploy` always goes to a cluster
    #[arg(short = 'k', long = "kube", hide = true)]
    _kube: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// How long to wait for it to start
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    wait: Duration,
    /// Return once the API server has it
    #[arg(long, conflicts_with = "wait")]
    no_wait: bool,
    /// Replace fields besides the image that something else has set, such as `kubectl apply`
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    spec: Spec,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (namespace, name) = name::function(&args.function, args.namespace.as_deref())?;
    let cluster = Cluster::load(&args.kubeconfig, namespace).await?;
    let function = format!("{}/{name}", cluster.namespace);
    let kind = ApiResource::erase::<Function>(&());
    let api = Api::namespaced_with(cluster.client.clone(), &cluster.namespace, &kind);

    let mut wanted = DynamicObject::new(name, &kind).data(json!({"spec": args.spec.to_json()}));
    // Makes a new revision, so that a tag which has moved is looked up again.
    let now = (RESTART_ANNOTATION.to_owned(), Timestamp::now().to_string());
    wanted.metadata.annotations = Some([now].into());
    let applied = apply(&cluster, &api, wanted, args.force).await;
    let mut applied = applied.with_context(|| format!("cannot deploy {function}"))?;

    let mut summary = format!("{function} is applied to the cluster at {}", cluster.url);
    if !args.no_wait {
        let mut rollout = Rollout::new(&function, applied);
        let outcome = rollout.follow(&cluster, api, args.wait).await;
        applied = rollout.latest;
        if outcome.is_err() && args.format.is_json() {
            print_json(&applied)?;
        }
        let flags = match program::is_plugin() || args.kubeconfig.is_named() {
            true => args.kubeconfig.flags("--context"),
            false => " --kube".to_owned(),
        };
        let call = format!("{} invoke {function}{flags}", program::name());
        summary += &format!("\n{function} is ready: {}\nCall it: {call}", outcome?);
    }
    match args.format.is_json() {
        true => print_json(&applied),
        false => print_text(&(summary + "\n")),
    }
}
