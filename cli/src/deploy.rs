//! `corelane deploy`: creates or updates a Function, and waits for it to start.

mod rollout;
mod spec;

use std::time::Duration;

use anyhow::Context;
use corelane_crds::{Function, RESTART_ANNOTATION, parse_duration};
use jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::json;

use self::{rollout::Rollout, spec::Spec};
use crate::{
    cluster::{Kubeconfig, status_of},
    exit::Exit,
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
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    spec: Spec,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (namespace, name) = name::function(&args.function, args.namespace.as_deref())?;
    let cluster = args.kubeconfig.load(namespace).await?;
    let function = format!("{}/{name}", cluster.namespace);
    let kind = ApiResource::erase::<Function>(&());
    let api = Api::namespaced_with(cluster.client.clone(), &cluster.namespace, &kind);

    let mut wanted = DynamicObject::new(name, &kind).data(json!({"spec": args.spec.to_json()}));
    // Makes a new revision, so that a tag which has moved is looked up again.
    let now = (RESTART_ANNOTATION.to_owned(), Timestamp::now().to_string());
    wanted.metadata.annotations = Some([now].into());
    let options = PatchParams::apply(program::NAME).force();
    let mut applied = match api.patch(name, &options, &Patch::Apply(wanted)).await {
        Ok(applied) => applied,
        Err(error) => {
            let error = match status_of(&error) {
                Some(403) => Exit::Access.because(format!(
                    "{}\nThe role `edit` lets you create and patch functions.",
                    cluster.failure(error)
                )),
                Some(404) => {
                    (cluster.installation().await.err()).unwrap_or_else(|| cluster.failure(error))
                }
                _ => cluster.failure(error),
            };
            return Err(error).with_context(|| format!("cannot deploy {function}"));
        }
    };

    let mut summary = format!("{function} is applied");
    if !args.no_wait {
        let mut rollout = Rollout::new(&function, applied);
        let outcome = rollout.follow(&cluster, api, args.wait).await;
        applied = rollout.latest;
        if outcome.is_err() && args.format.is_json() {
            print_json(&applied)?;
        }
        let (program, flags) = (program::PLUGIN, args.kubeconfig.flags());
        let call = match program::is_plugin() {
            true => format!("{program} invoke {function}{flags}"),
            false if flags.is_empty() => format!("{} invoke {function} --kube", program::NAME),
            false => format!("{} invoke {function}{flags}", program::NAME),
        };
        summary = format!("{function} is ready: {}\nCall it: {call}", outcome?);
    }
    match args.format.is_json() {
        true => print_json(&applied),
        false => print_text(&(summary + "\n")),
    }
}
