//! The jobs, and when each is due for review.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use slotmap::SecondaryMap;

use super::job::{Job, Role};
use crate::node::Node;
use crate::{Nanos, SandboxId, TenantId};

#[derive(Debug, Default)]
pub(super) struct Jobs {
    jobs: SecondaryMap<SandboxId, Job>,
    /// The calls that have begun and want a core, in order of arrival.
    preempted: BTreeSet<(u64, SandboxId)>,
    /// The jobs that began as brief ones while too many calls were paused.
    reserve: Vec<(SandboxId, TenantId)>,
    /// When each core's owner is due. Owners change with every call, so they are kept in no order.
    owners_due: Vec<Nanos>,
    others_due: BTreeSet<(Nanos, SandboxId)>,
}

impl Jobs {
    pub(super) fn set_cores(&mut self, cores: usize) {
        self.owners_due.resize(cores, 0);
    }

    pub(super) fn insert(&mut self, sandbox: SandboxId, job: Job) {
        self.jobs.insert(sandbox, job);
    }

    /// It must be withdrawn, or an owner.
    pub(super) fn remove(&mut self, sandbox: SandboxId) -> Option<Job> {
        self.reserve.retain(|it| it.0 != sandbox);
        self.jobs.remove(sandbox)
    }

    pub(super) fn get(&self, sandbox: SandboxId) -> Option<&Job> {
        self.jobs.get(sandbox)
    }

    pub(super) fn ids(&self) -> Vec<SandboxId> {
        self.jobs.keys().collect()
    }

    pub(super) fn preempted(&self) -> impl ExactSizeIterator<Item = SandboxId> {
        self.preempted.iter().map(|&(_, sandbox)| sandbox)
    }

    pub(super) fn count_preempted(&self) -> usize {
        self.preempted.len()
    }

    pub(super) fn note_preempted(&mut self, sandbox: SandboxId) {
        self.preempted.insert((self.jobs[sandbox].serial, sandbox));
    }

    /// Takes a job that is no owner out of the preempted ones, and cancels its review.
    pub(super) fn withdraw(&mut self, sandbox: SandboxId) {
        let job = &self.jobs[sandbox];
        self.others_due.remove(&(job.due, sandbox));
        self.preempted.remove(&(job.serial, sandbox));
    }

    pub(super) fn add_to_reserve(&mut self, sandbox: SandboxId) {
        self.reserve
            .push((sandbox, self.jobs[sandbox].account.tenant));
    }

    /// How many jobs the reserve has, with the tenant's own counted twice.
    pub(super) fn reserve_used(&self, tenant: TenantId) -> usize {
        self.reserve.len() + self.reserve.iter().filter(|it| it.1 == tenant).count()
    }

    /// Follows a change in the job's `due`.
    pub(super) fn reschedule(&mut self, sandbox: SandboxId, was_due: Nanos) {
        let job = &self.jobs[sandbox];
        if job.role == Role::Owner {
            self.owners_due[job.core] = job.due;
        } else {
            self.others_due.remove(&(was_due, sandbox));
            self.others_due.insert((job.due, sandbox));
        }
    }

    /// Owners matter only while another call wants a core, so a quiet node sets no timer for them.
    pub(super) fn next_review(&self, node: &Node) -> Option<(Nanos, SandboxId)> {
        let mut next = self.others_due.first().copied();
        if node.queue.queued_calls() == 0 && self.preempted.is_empty() {
            return next;
        }
        for (core, &due) in node.cores.all().iter().zip(&self.owners_due) {
            if let Some(owner) = core.owner()
                && next.is_none_or(|(first, _)| due < first)
            {
                next = Some((due, owner));
            }
        }
        next
    }
}

impl Index<SandboxId> for Jobs {
    type Output = Job;

    fn index(&self, sandbox: SandboxId) -> &Job {
        &self.jobs[sandbox]
    }
}

impl IndexMut<SandboxId> for Jobs {
    fn index_mut(&mut self, sandbox: SandboxId) -> &mut Job {
        &mut self.jobs[sandbox]
    }
}
