//! Follows a Function's status until its new revision starts or fails.

use std::{pin::pin, time::Duration};

use corelane_crds::{Cause, FunctionStatus};
use corelane_lab::text::printable;
use corelane_model::format_duration;
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde::Deserialize;

use crate::{
    cluster::{Cluster, status_of},
    exit::Exit,
    program::PLUGIN,
};

/// Reasons that pass with no change to the Function.
const UNDER_WAY: [Cause; 2] = [Cause::Starting, Cause::NoAgents];

pub(super) struct Rollout<'a> {
    function: &'a str,
    pub(super) latest: DynamicObject,
    generation: Option<i64>,
    /// A status that names this revision is from before our change.
    earlier: Option<String>,
    progress: ProgressBar,
}

impl<'a> Rollout<'a> {
    pub(super) fn new(function: &'a str, applied: DynamicObject) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            function,
            generation: applied.metadata.generation,
            earlier: status(&applied).latest_revision,
            latest: applied,
            progress: ProgressBar::new_spinner().with_style(style),
        }
    }

    /// Gives what the operator says of the revision that started.
    pub(super) async fn follow(
        &mut self,
        cluster: &Cluster,
        api: Api<DynamicObject>,
        limit: Duration,
    ) -> anyhow::Result<String> {
        self.progress.enable_steady_tick(Duration::from_millis(100));
        self.show("waiting for the operator");
        let outcome = tokio::time::timeout(limit, self.watch(cluster, api)).await;
        self.progress.finish_and_clear();
        outcome.unwrap_or_else(|_| {
            Err(Exit::Timeout.because(format!(
                "{} is not ready after {}: {}\nIt stays applied. `{PLUGIN} doctor` may say why.",
                self.function,
                format_duration(limit),
                self.progress.message()
            )))
        })
    }

    async fn watch(
        &mut self,
        cluster: &Cluster,
        api: Api<DynamicObject>,
    ) -> anyhow::Result<String> {
        let name = self.latest.name_any();
        let mut changes = pin!(watcher::watch_object(api, &name).default_backoff());
        while let Some(change) = changes.next().await {
            match change {
                Ok(Some(object)) if object.uid() == self.latest.uid() => self.latest = object,
                Ok(_) => break,
                Err(watcher::Error::InitialListFailed(error))
                | Err(watcher::Error::WatchStartFailed(error))
                    if matches!(status_of(&error), Some(401 | 403)) =>
                {
                    let context = format!("{} is applied, but cannot be watched", self.function);
                    return Err(cluster.failure(error).context(context));
                }
                Err(error) => {
                    self.show(&format!("trying again after: {error}"));
                    continue;
                }
            }
            if let Some(outcome) = self.judge() {
                return outcome;
            }
        }
        Err(Exit::NotFound.because(format!("{} was deleted meanwhile", self.function)))
    }

    fn judge(&self) -> Option<anyhow::Result<String>> {
        let function = self.function;
        if self.latest.metadata.generation > self.generation {
            let message = format!("somebody else changed {function} meanwhile");
            return Some(Err(Exit::Failed.because(message)));
        }
        let status = status(&self.latest);
        let is_new = status.latest_revision.is_none() || status.latest_revision != self.earlier;
        let is_ours = is_new && status.observed_generation == self.generation;
        let ready = condition(&status, "Ready").filter(|_| is_ours)?;
        let (reason, message) = (&ready.reason, &ready.message);
        if ready.status == "True" {
            return Some(Ok(printable(message)));
        }
        if UNDER_WAY.iter().any(|cause| cause.to_string() == *reason) {
            self.show(message);
            return None;
        }
        let serves = condition(&status, "Available").is_some_and(|it| it.status == "True");
        let serving = status.revision.as_ref().filter(|_| serves);
        let serving = serving.map(|id| format!("\nRevision {id} still takes its calls."));
        Some(Err(Exit::Function.because(format!(
            "{function} did not start ({reason}): {}{}",
            message.trim_end(),
            serving.unwrap_or_default()
        ))))
    }

    /// A terminal gets a spinner, and a log one line for each step.
    fn show(&self, step: &str) {
        let step = printable(step);
        if self.progress.is_hidden() && self.progress.message() != step {
            eprintln!("{}: {step}", self.function);
        }
        self.progress.set_message(step);
    }
}

fn status(object: &DynamicObject) -> FunctionStatus {
    FunctionStatus::deserialize(&object.data["status"]).unwrap_or_default()
}

fn condition<'a>(status: &'a FunctionStatus, kind: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|it| it.type_ == kind)
}
