//! Says what agents really did with a function.

use std::time::Duration;

use corelane_crds::{Cause, FunctionStatus};
use corelane_model::{Failure, Reason, Revision};

use super::verdict::{READY, Verdict};
use crate::index::{
    admission::Admission,
    agents::Agents,
    functions::{Function, Latest, Refusal},
    key::Key,
    messages::Status,
    tokens::FunctionTokens,
    writes::Draft,
};

/// All that one Function's status depends on.
pub(crate) struct FunctionView<'a> {
    function: &'a Function,
    tokens: &'a FunctionTokens,
    admission: &'a Admission,
    agents: &'a Agents,
}

impl<'a> FunctionView<'a> {
    pub(crate) fn new(
        function: &'a Function,
        tokens: &'a FunctionTokens,
        admission: &'a Admission,
        agents: &'a Agents,
    ) -> Self {
        Self {
            function,
            tokens,
            admission,
            agents,
        }
    }

    pub(crate) fn draft(&self, unix_time: Duration) -> Draft {
        let ready = self.ready();
        let is_notable = ready.as_ref().is_some_and(Verdict::is_notable);
        Draft {
            status: ready.map(|ready| Status::Function(self.status(ready, unix_time))),
            notable: is_notable.then_some(READY).into_iter().collect(),
            save: self.function.unsaved().cloned(),
        }
    }

    fn status(&self, ready: Verdict, unix_time: Duration) -> FunctionStatus {
        let (function, stable) = (self.function, self.function.stable());
        let available = match stable {
            Some(stable) => self.judge(stable, unix_time),
            None => Verdict::no(Cause::NeverStarted, "no revision has started yet"),
        };
        let warm = function.reports().map(|it| i64::from(it.warm_sandboxes));
        FunctionStatus {
            observed_generation: function.generation(),
            revision: stable.map(|stable| stable.id.clone()),
            image: stable.map(|stable| stable.image.clone()),
            latest_revision: function.latest().map(|latest| latest.id.clone()),
            warm_sandboxes: warm.sum(),
            conditions: vec![
                ready.condition(READY, function.generation()),
                available.condition("Available", function.generation()),
            ],
        }
    }

    /// `None` while a lookup is under way, which is too brief to be worth a write.
    fn ready(&self) -> Option<Verdict> {
        match self.function.progress() {
            Latest::Loading => None,
            Latest::Refused { reason, message } => {
                let cause = match reason {
                    Refusal::InvalidSpec => Cause::InvalidSpec,
                    Refusal::InvalidReference => Cause::InvalidReference,
                    Refusal::ConfigTooLarge => Cause::ConfigTooLarge,
                };
                Some(Verdict::no(cause, message))
            }
            Latest::Pinning {
                revision, error, ..
            } => self.refusal(revision).or_else(|| {
                let cause = Cause::FailedStart(Reason::ImagePullFailed);
                Some(Verdict::no(cause, error.as_ref()?))
            }),
            Latest::Pinned(latest) => Some(self.judge(&latest.revision, Duration::MAX)),
        }
    }

    /// Whether a call to this revision would work, from now `until` that Unix time.
    fn judge(&self, revision: &Revision, until: Duration) -> Verdict {
        if let Some(refusal) = self.refusal(revision) {
            return refusal;
        }
        if let Some(problem) = self.tokens.problem(revision, until) {
            return Verdict::no(Cause::TokenUnavailable, problem);
        }
        let (function, id) = (self.function, &revision.id);
        let fails = |node: &Key, failure: &Failure| format!("fails on {node}: {}", failure.message);
        match function.first_failure(id) {
            _ if self.agents.is_empty() => no_agents(),
            Some((node, failure)) if function.fails_everywhere(id) => Verdict::no(
                Cause::FailedStart(failure.reason.clone()),
                format!("revision {id} {}", fails(node, failure)),
            ),
            _ if !function.is_stable(id) => Verdict::no(
                Cause::Starting,
                format!("waiting for an agent to start revision {id}"),
            ),
            Some((node, failure)) => {
                let message = format!("revision {id} has started, but {}", fails(node, failure));
                Verdict::yes(Cause::Started, message)
            }
            None => Verdict::yes(Cause::Started, format!("revision {id} has started")),
        }
    }

    /// `None` if some policy admits it.
    fn refusal(&self, revision: &Revision) -> Option<Verdict> {
        Some(match &self.admission.in_force().refusals(revision)?[..] {
            [] => no_agents(),
            refusals => Verdict::no(Cause::NotAllowed, refusals.join("; ")),
        })
    }
}

fn no_agents() -> Verdict {
    Verdict::no(Cause::NoAgents, "no agent is connected")
}
