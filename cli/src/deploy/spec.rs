//! The common fields of a Function, as options. The API server checks their values.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use corelane_crds::Protocol;
use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantNames;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
#[command(
    next_help_heading = "The Function (what an earlier deploy set and this one omits is unset)"
)]
pub(super) struct Spec {
    /// The image to run. Each deploy looks its tag up again
    #[arg(long)]
    image: String,
    /// How it takes calls [default: http]
    #[arg(long, value_parser = protocol(), ignore_case = true)]
    protocol: Option<Protocol>,
    /// An environment variable, in which $(NAME) expands as in a Pod; may repeat
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<Value>,
    /// Make a variable of each key of this Secret; may repeat
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    env_from_secret: Vec<String>,
    /// Make a variable of each key of this ConfigMap; may repeat
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    env_from_configmap: Vec<String>,
    /// A Secret with the registry's credentials; may repeat
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pull_secret: Vec<String>,
    /// The memory limit of each sandbox, such as 512Mi
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// How long a call may run, such as 90s
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// How long a new sandbox may take to become ready
    #[arg(long, value_name = "TIME")]
    startup_timeout: Option<String>,
    /// A path that answers once a new sandbox is ready
    #[arg(long, value_name = "PATH")]
    readiness_path: Option<String>,
    /// How many sandboxes each node keeps ready
    #[arg(long, value_name = "N")]
    min_warm: Option<u32>,
    /// The most sandboxes on each node
    #[arg(long, value_name = "N")]
    max_sandboxes: Option<u32>,
    /// How long a sandbox beyond --min-warm may stay idle
    #[arg(long, value_name = "TIME")]
    idle_timeout: Option<String>,
    /// How many calls one sandbox may serve at once
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// Let anybody call it, with no token
    #[arg(long)]
    #[serde(skip)]
    public: bool,
    /// Replaces the image's CMD, and keeps its ENTRYPOINT; may repeat
    #[arg(long = "arg", value_name = "WORD", allow_hyphen_values = true)]
    args: Vec<String>,
    /// Replaces the image's ENTRYPOINT and CMD
    #[arg(last = true)]
    command: Vec<String>,
}

impl Spec {
    /// Holds only what was given, so that other fields stay with their owners.
    pub(super) fn to_json(&self) -> Value {
        let reference = |kind: &str, name: &String| json!({kind: {"name": name}});
        let maps = (self.env_from_configmap.iter()).map(|name| reference("configMapRef", name));
        let secrets = (self.env_from_secret.iter()).map(|name| reference("secretRef", name));
        let pull_secrets = self.pull_secret.iter().map(|name| json!({"name": name}));
        let mut spec = json!(self);
        spec["envFrom"] = maps.chain(secrets).collect();
        spec["imagePullSecrets"] = pull_secrets.collect();
        spec["access"] = self.public.then_some("Public").into();
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        spec
    }
}

fn protocol() -> impl TypedValueParser<Value = Protocol> {
    PossibleValuesParser::new(Protocol::VARIANTS).try_map(|name| name.parse::<Protocol>())
}

fn variable(text: &str) -> Result<Value, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok(json!({"name": name, "value": value}))
}
