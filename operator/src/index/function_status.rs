//! Says what agents really did with a function.

use std::time::Duration;

use corelane_crds::FunctionStatus;
use corelane_model::{Failure, Reason, Revision};

use super::{
    Index, Key,
    function::{Function, Latest},
    writes::Verdict,
};

impl Index {
    /// `None` while a lookup is under way, which is too brief to be worth a write.
    pub(super) fn function_status(&self, key: &Key) -> Option<FunctionStatus> {
        let function = self.functions.get(key)?;
        let ready = match &function.latest {
            Latest::Loading => return None,
            Latest::Refused { reason, message } => Verdict::no(reason, message),
            Latest::Pinning {
                revision, error, ..
            } => match self.refusal(revision) {
                Some(refusal) => refusal,
                None => Verdict::no(Reason::ImagePullFailed.as_str(), error.as_ref()?),
            },
            Latest::Pinned(latest) => self.judge(function, &latest.revision, Duration::MAX),
        };
        let stable = function.stable_revision();
        let available = match stable.map(|stable| self.judge(function, stable, self.unix_time())) {
            Some(verdict) => verdict,
            None => Verdict::no("NeverStarted", "no revision has started yet"),
        };
        let warm = function
            .reports
            .values()
            .map(|report| i64::from(report.warm_sandboxes));
        Some(FunctionStatus {
            observed_generation: function.generation,
            revision: stable.map(|stable| stable.id.clone()),
            image: stable.map(|stable| stable.image.clone()),
            latest_revision: function.latest_revision().map(|latest| latest.id.clone()),
            warm_sandboxes: warm.sum(),
            conditions: vec![
                ready.condition("Ready", function.generation),
                available.condition("Available", function.generation),
            ],
        })
    }

    /// Whether a call to this revision would work, from now `until` that Unix time.
    fn judge(&self, function: &Function, revision: &Revision, until: Duration) -> Verdict {
        let lacks_token = || function.tokens.problem(revision, until);
        if let Some(refusal) = self.refusal(revision).or_else(lacks_token) {
            return refusal;
        }
        let id = &revision.id;
        let fails = |node: &Key, failure: &Failure| format!("fails on {node}: {}", failure.message);
        match function.failures(id).next() {
            _ if self.agents.is_empty() => Verdict::no("NoAgents", "no agent is connected"),
            Some((node, failure)) if function.fails_everywhere(id) => Verdict::no(
                failure.reason.as_str(),
                format!("revision {id} {}", fails(node, failure)),
            ),
            _ if !function.is_stable(id) => Verdict::no(
                "Starting",
                format!("waiting for an agent to start revision {id}"),
            ),
            Some((node, failure)) => {
                let message = format!("revision {id} has started, but {}", fails(node, failure));
                Verdict::yes("Started", message)
            }
            None => Verdict::yes("Started", format!("revision {id} has started")),
        }
    }
}
