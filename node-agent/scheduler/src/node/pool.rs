//! The sandboxes, and the memory that they hold.

mod eviction;
mod memory;
mod revision_pool;
mod sandbox;
mod victims;

use std::collections::BTreeMap;
use std::ops::Index;

use slotmap::{SecondaryMap, SlotMap};

use self::eviction::Eviction;
use self::memory::{Memory, Sums};
pub(crate) use self::revision_pool::RevisionPool;
pub(crate) use self::sandbox::{Sandbox, State};
use crate::adaptive::turns::TenantId;
use crate::collections::list::{Links, List};
use crate::node::cores::Grant;
use crate::{Nanos, RevisionId, RevisionSpec, SandboxId};

#[derive(Debug, Default)]
pub(crate) struct Pool {
    sandboxes: SlotMap<SandboxId, Sandbox>,
    by_revision: SecondaryMap<RevisionId, RevisionPool>,
    revision_links: Links<SandboxId>,
    planned: List<SandboxId>,
    thawed: List<SandboxId>,
    links: Links<SandboxId>,
    sums: Sums,
    /// How many sandboxes each revision's revisions have, from their plan until they are gone.
    by_name: BTreeMap<u64, usize>,
    eviction: Eviction,
}

impl Pool {
    pub(crate) fn add_revision(
        &mut self,
        revision: RevisionId,
        spec: RevisionSpec,
        tenant: TenantId,
    ) {
        self.by_revision
            .insert(revision, RevisionPool::new(spec, tenant));
        if !self.sums.tenants.contains_key(tenant) {
            self.sums.tenants.insert(tenant, Memory::default());
        }
        self.eviction.add(revision);
    }

    /// All its sandboxes must be stopping or gone.
    pub(crate) fn remove_revision(&mut self, revision: RevisionId) {
        self.rank_victims();
        self.eviction.forget(revision);
        self.by_revision.remove(revision);
    }

    /// `change` may touch only the limits: `min_warm`, `max_sandboxes` and `idle_timeout`.
    pub(crate) fn respecify(
        &mut self,
        revision: RevisionId,
        change: impl FnOnce(&mut RevisionSpec),
    ) {
        let own_pool = &mut self.by_revision[revision];
        self.sums.resize(own_pool, |it| change(&mut it.spec));
        self.eviction.touch(revision);
    }

    pub(crate) fn reserve(&mut self, revision: RevisionId, is_reserved: bool) {
        let own_pool = &mut self.by_revision[revision];
        let (tenant, idle) = (own_pool.tenant, own_pool.idle_memory());
        self.sums
            .update(tenant, |it| *it.idle_for(own_pool) -= idle);
        own_pool.is_reserved = is_reserved;
        self.sums
            .update(tenant, |it| *it.idle_for(own_pool) += idle);
        self.eviction.touch(revision);
    }

    pub(crate) fn record_cold_start(&mut self, revision: RevisionId, time: Nanos) {
        let known = &mut self.by_revision[revision].cold_start;
        *known = Some(known.map_or(time, |old| old.midpoint(time)));
    }

    /// Whether eviction goes by the time that a sandbox saves, or only by when it was last used.
    pub(crate) fn weigh_victims(&mut self, weighs: bool) {
        self.eviction.weighs = weighs;
        self.by_revision
            .keys()
            .for_each(|it| self.eviction.touch(it));
    }

    /// Adds a planned sandbox with no grant.
    pub(crate) fn plan(&mut self, revision: RevisionId) -> SandboxId {
        let name = self.by_revision[revision].spec.name;
        *self.by_name.entry(name).or_default() += 1;
        self.by_revision[revision].existing += 1;
        let id = self.sandboxes.insert(Sandbox {
            revision,
            tenant: self.by_revision[revision].tenant,
            state: State::Planned,
            grant: None,
            idle_since: 0,
            is_working: false,
            memory: self.by_revision[revision].spec.memory,
            started: 0,
            name,
            uses: 0,
        });
        self.count_live(id, 1);
        self.planned.push_back(&mut self.links, id);
        (self.by_revision[revision].warm_ups).push_back(&mut self.revision_links, id);
        self.eviction.touch(revision);
        id
    }

    pub(crate) fn set_working(&mut self, id: SandboxId, is_working: bool) {
        let sandbox = &mut self.sandboxes[id];
        sandbox.is_working = is_working;
        self.eviction.touch(sandbox.revision);
    }

    /// Forgets a sandbox that is stopping.
    pub(crate) fn remove(&mut self, id: SandboxId) {
        if let Some(sandbox) = self.sandboxes.remove(id) {
            let memory = u128::from(sandbox.memory);
            self.sums.update(sandbox.tenant, |it| it.used -= memory);
            if let Some(own_pool) = self.by_revision.get_mut(sandbox.revision) {
                own_pool.existing -= 1;
            }
            if let Some(count @ 2..) = self.by_name.remove(&sandbox.name) {
                self.by_name.insert(sandbox.name, count - 1);
            }
        }
    }

    /// Whether `max_sandboxes` forbids one more. A stopping one may still hold connections, and a
    /// new revision needs one to prove itself.
    pub(crate) fn is_at_max(&self, revision: RevisionId) -> bool {
        let RevisionPool { spec, existing, .. } = &self.by_revision[revision];
        (spec.max_sandboxes).is_some_and(|most| *existing > 0 && self.by_name[&spec.name] >= most)
    }

    /// Moves a sandbox on. None leaves `Stopping` or returns to `Planned`.
    pub(crate) fn shift(&mut self, now: Nanos, id: SandboxId, state: State, grant: Option<Grant>) {
        let sandbox = &mut self.sandboxes[id];
        let own_pool = &mut self.by_revision[sandbox.revision];
        self.eviction.touch(sandbox.revision);
        if let Some(list) = own_pool.list_for(sandbox) {
            list.remove(&mut self.revision_links, id);
        }
        let (memory, held_grant) = (u128::from(sandbox.memory), sandbox.holds_grant());
        let was = std::mem::replace(&mut sandbox.state, state);
        sandbox.grant = grant;
        let is_launched = was == State::Planned && state != State::Planned;
        if is_launched {
            self.planned.remove(&mut self.links, id);
            sandbox.started = now;
        }
        if was == State::Thawed {
            self.thawed.remove(&mut self.links, id);
        }
        if state == State::Thawed {
            self.thawed.push_back(&mut self.links, id);
        }
        match (was.is_idle(), state.is_idle()) {
            (false, true) => sandbox.idle_since = now,
            (true, false) => sandbox.uses = sandbox.uses.saturating_add(1),
            _ => {}
        }
        let memory_if = |condition| if condition { memory } else { 0 };
        let [launched, rests, rested] =
            [is_launched, state.is_idle(), was.is_idle()].map(memory_if);
        let [holds, held] = [sandbox.holds_grant(), held_grant].map(usize::from);
        for sums in self.sums.both(sandbox.tenant) {
            sums.used += launched;
            sums.grants = sums.grants + holds - held;
            let idle = sums.idle_for(own_pool);
            *idle = *idle + rests - rested;
        }
        match own_pool.list_for(sandbox) {
            Some(list) => list.push_back(&mut self.revision_links, id),
            None => self.count_live(id, -1),
        }
    }

    pub(crate) fn get(&self, id: SandboxId) -> Option<&Sandbox> {
        self.sandboxes.get(id)
    }

    pub(crate) fn of(&self, revision: RevisionId) -> &RevisionPool {
        &self.by_revision[revision]
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.sums.node
    }

    /// The tenant's part of `memory`.
    pub(crate) fn memory_of(&self, tenant: TenantId) -> &Memory {
        &self.sums.tenants[tenant]
    }

    /// The sandboxes that hold a grant.
    pub(crate) fn grants(&self) -> Vec<(SandboxId, Grant)> {
        let active = self.sandboxes.iter().filter(|(_, it)| !it.state.is_idle());
        active
            .filter_map(|(id, it)| Some((id, it.grant?)))
            .collect()
    }

    pub(crate) fn planned(&self) -> impl Iterator<Item = SandboxId> {
        self.planned.iter(&self.links)
    }

    /// The unfrozen sandbox that has been idle the longest.
    pub(crate) fn first_thawed(&self) -> Option<SandboxId> {
        self.thawed.front()
    }

    /// A revision's sandboxes that are planned, starting or idle.
    pub(crate) fn unused(&self, revision: RevisionId) -> Vec<SandboxId> {
        self.by_revision[revision]
            .unused(&self.revision_links)
            .collect()
    }

    fn count_live(&mut self, id: SandboxId, change: isize) {
        let own_pool = &mut self.by_revision[self.sandboxes[id].revision];
        (self.sums).resize(own_pool, |it| {
            it.live = it.live.saturating_add_signed(change)
        });
    }
}

impl Index<SandboxId> for Pool {
    type Output = Sandbox;

    fn index(&self, id: SandboxId) -> &Sandbox {
        &self.sandboxes[id]
    }
}
