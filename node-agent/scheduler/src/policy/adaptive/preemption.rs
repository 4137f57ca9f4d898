//! Which owner, if any, should give its core to a proposal.

use super::admission::Admission;
use super::fair_queue::rank;
use super::job::Job;
use super::placement::Placer;
use super::proposal::Proposal;
use super::runner::Runner;
use crate::node::tenants::LEEWAY;
use crate::{MILLISECOND, Nanos, SandboxId};

/// A freeze and a thaw, each about 0.3 ms, and the caches that go cold.
const PAUSE_COST: Nanos = MILLISECOND;

/// The core of the owner that ranks worst, if it should give way. `sandbox` is the proposal's own.
pub(super) fn core_to_take(
    runner: &mut Runner,
    proposal: &Proposal,
    sandbox: Option<SandboxId>,
) -> Option<usize> {
    let allowed = Placer::new(runner.node, runner.jobs, proposal.revision, sandbox).allowed();
    let bar = much_longer_than(proposal);
    loop {
        let (node, mut worst) = (&*runner.node, None);
        for (index, core) in node.cores.all().iter().enumerate() {
            let Some(owner) = core.owner() else {
                continue;
            };
            let job = &runner.jobs[owner];
            let left = job.rank(job.left_at(node.now));
            // This settles most cores.
            if (left <= bar && job.account == proposal.entry.account) || !allowed.contains(index) {
                continue;
            }
            // An owner that cannot be paused stays beside the next, and a core takes one such.
            let is_crowded = core.load() >= 1.0 || (core.slow_starts() > 0 && proposal.is_start());
            let can_leave = !is_crowded || job.may_pause(node) || holds_up(node.now, job, proposal);
            if can_leave && gives_way(runner, job, left, proposal) {
                worst = worst.max(Some((rank(&node.tenants, job.account, left), owner)));
            }
        }
        let (_, owner) = worst?;
        // Its class may have learned something since its last review.
        runner.revise(owner);
        let job = &runner.jobs[owner];
        if gives_way(runner, job, job.rank(job.left), proposal) {
            return Some(job.core);
        }
    }
}

/// The margin keeps errors in estimates from making like calls pause each other.
fn much_longer_than(proposal: &Proposal) -> Nanos {
    let cost = proposal.entry.cost;
    cost.saturating_add(cost / 4 + PAUSE_COST)
}

/// About the most that a call may cost, if it is to pause one that has so much `left`.
pub(super) fn much_shorter_than(left: Nanos) -> Nanos {
    (left - left / 5).saturating_sub(PAUSE_COST)
}

/// Whether the job is a slow start, and the proposal that of a call that could run at once.
fn holds_up(now: Nanos, job: &Job, proposal: &Proposal) -> bool {
    job.is_slow_start(now) && !proposal.is_start()
}

fn gives_way(runner: &Runner, job: &Job, left: Nanos, proposal: &Proposal) -> bool {
    let (node, entry) = (&*runner.node, &proposal.entry);
    let is_much_longer = left > much_longer_than(proposal);
    if job.is_start() && job.revision == proposal.revision && !holds_up(node.now, job, proposal) {
        return false;
    }
    if job.account == entry.account {
        let admission = Admission::new(node, runner.jobs, runner.order);
        return is_much_longer && !job.account.is_overdue && admission.may_pause_own(entry);
    }
    let usage = &node.tenants;
    let lead = usage
        .used(job.account)
        .saturating_sub(usage.used(entry.account));
    // Being overdue is no reason to pass an older call of one's own tenant, nor the reverse.
    let may_pass = job.account.tenant != entry.account.tenant || entry.serial < job.serial;
    let has_had_its_share = lead > LEEWAY / 2 && may_pass;
    rank(usage, entry.account, entry.cost) < rank(usage, job.account, left)
        && (is_much_longer || (left > 10 * PAUSE_COST && has_had_its_share))
}
