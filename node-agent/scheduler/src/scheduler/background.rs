//! What the scheduler has to know of [work after a reply](crate::background).

use std::collections::BTreeMap;
use std::time::Duration;

use super::Scheduler;
use crate::adaptive::turns::Account;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::{Config, SandboxId, nanos};

impl Scheduler {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// While a sandbox may be at work, it is spared by `idle_timeout` and evicted after others.
    pub fn set_working(&mut self, sandbox: SandboxId, is_working: bool) {
        if let Some(it) = self
            .pool
            .get(sandbox)
            .filter(|it| it.state != State::Stopping)
        {
            let revision = it.revision;
            self.pool.set_working(sandbox, is_working);
            if !is_working {
                self.watch_idle(revision);
            }
        }
    }

    /// Counts CPU time that the sandbox has used outside any call against its tenant.
    pub fn charge(&mut self, sandbox: SandboxId, cpu: Duration) {
        if let Some(tenant) = self.pool.get(sandbox).map(|it| it.tenant) {
            let is_overdue = false;
            (self.adaptive.turns).charge(Account { tenant, is_overdue }, nanos(cpu));
        }
    }

    /// A driver may put off a `Stop`. Of the sandboxes for which it has, oldest first, these hold
    /// what a call is waiting for: memory, or a place within `max_sandboxes`.
    pub fn blocking_stops(&self, delayed: &[SandboxId]) -> Vec<SandboxId> {
        let mut found = Vec::new();
        for revision in self.blocked().filter(|&it| self.pool.is_at_max(it)) {
            let own_pool = self.pool.of(revision);
            let free = (own_pool.spec.max_sandboxes.unwrap_or(0)).saturating_sub(own_pool.live);
            let own =
                (delayed.iter().rev()).filter(|&&it| self.pool[it].name == own_pool.spec.name);
            if let Some(may_stay) = free.checked_sub(1) {
                found.extend(own.skip(may_stay));
            }
        }
        if !self.is_start_awaited() {
            return found;
        }
        let (mut kept, mut kept_by_tenant) = (self.pool.memory().committed, BTreeMap::new());
        for &id in delayed.iter().rev() {
            let (memory, tenant) = (u128::from(self.pool[id].memory), self.pool[id].tenant);
            let own =
                (kept_by_tenant.entry(tenant)).or_insert(self.pool.memory_of(tenant).committed);
            if found.contains(&id) {
                continue;
            }
            if kept + memory <= self.config.memory_pool.into()
                && *own + memory <= self.config.tenant_memory.into()
            {
                (kept, *own) = (kept + memory, *own + memory);
            } else {
                found.push(id);
            }
        }
        found
    }

    /// Whether a sandbox cannot start for want of memory, and calls wait for it or behind it.
    fn is_start_awaited(&self) -> bool {
        let has_calls = |it| {
            let revision = self.pool[it].revision;
            (Stage::WAITING.iter()).any(|&stage| self.queue.count(revision, stage) > 0)
        };
        self.pool.planned().next().is_some()
            && (self.is_short_of_memory
                || !self.limits.waiting.is_empty()
                || self.blocked().any(|it| self.may_not_grow(it))
                || self.pool.planned().any(has_calls))
    }
}
