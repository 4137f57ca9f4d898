//! What a candidate would do with a core, and at what cost.

use super::fair_queue::{Candidate, Entry};
use super::jobs::Jobs;
use super::placement::Placer;
use crate::estimates::profile::Estimate;
use crate::node::Node;
use crate::{CallKey, RevisionId, SandboxId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Proposal {
    pub(super) step: Step,
    pub(super) revision: RevisionId,
    pub(super) estimate: Estimate,
    pub(super) entry: Entry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Run(CallKey, SandboxId),
    Resume(SandboxId),
    Start(CallKey),
    /// It needs no core: it is refused, or waits for an image or a start that is under way.
    Divert(CallKey),
}

impl Proposal {
    pub(super) fn to_resume(node: &Node, jobs: &Jobs, sandbox: SandboxId) -> Self {
        let job = &jobs[sandbox];
        let (revision, estimate) = (job.revision, job.remainder());
        let cost = estimate.cost(|| Placer::new(node, jobs, revision, Some(sandbox)).room());
        let entry = Entry::new(Candidate::Job(sandbox), job.account, cost, job.serial);
        Self {
            step: Step::Resume(sandbox),
            revision,
            estimate,
            entry,
        }
    }

    pub(super) fn is_start(&self) -> bool {
        matches!(self.step, Step::Start(_))
    }
}

/// For a call that is here.
pub(super) fn estimate(node: &mut Node, call: CallKey) -> Estimate {
    let call = &node.queue[call];
    node.revisions[call.revision]
        .profile
        .estimate_for(call.kind)
}
