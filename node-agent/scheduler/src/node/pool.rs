//! The sandboxes, and the memory that they hold.

mod eviction;
mod memory;
mod revision_pool;
mod sandbox;

use std::collections::BTreeMap;
use std::ops::Index;

use slotmap::{SecondaryMap, SlotMap};

use self::eviction::Eviction;
pub(crate) use self::eviction::EvictionOrder;
use self::memory::{Memory, Sums};
pub(crate) use self::revision_pool::RevisionPool;
pub(crate) use self::sandbox::{Sandbox, State};
use super::cores::Grant;
use super::tenants::Scope;
use crate::TenantId;
use crate::collections::list::{Links, List};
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
    grants_per_tenant: Option<usize>,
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
        let own = &mut self.by_revision[revision];
        self.sums.resize(own, |it| change(&mut it.spec));
        self.eviction.touch(revision);
    }

    pub(crate) fn reserve(&mut self, revision: RevisionId, is_reserved: bool) {
        let own = &mut self.by_revision[revision];
        let (tenant, idle) = (own.tenant, own.idle_memory());
        self.sums.update(tenant, |it| *it.idle_for(own) -= idle);
        own.is_reserved = is_reserved;
        self.sums.update(tenant, |it| *it.idle_for(own) += idle);
        self.eviction.touch(revision);
    }

    pub(crate) fn record_cold_start(&mut self, revision: RevisionId, time: Nanos) {
        let known = &mut self.by_revision[revision].cold_start;
        *known = Some(known.map_or(time, |old| old.midpoint(time)));
    }

    pub(crate) fn evict_in(&mut self, order: EvictionOrder) {
        self.eviction.rule = order;
        self.by_revision
            .keys()
            .for_each(|it| self.eviction.touch(it));
    }

    /// Sets how many of one tenant's sandboxes may hold a grant at once.
    pub(crate) fn limit_grants(&mut self, per_tenant: Option<usize>) {
        self.grants_per_tenant = per_tenant;
    }

    /// Whether the revision's tenant may take one more grant.
    pub(crate) fn may_take_grant(&self, revision: RevisionId) -> bool {
        let held = || self.tenant_memory(self.of(revision).tenant).grants;
        self.grants_per_tenant.is_none_or(|most| held() < most)
    }

    /// Adds a planned sandbox with no grant.
    pub(super) fn plan(&mut self, revision: RevisionId) -> SandboxId {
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
    pub(super) fn remove(&mut self, id: SandboxId) {
        if let Some(sandbox) = self.sandboxes.remove(id) {
            let memory = u128::from(sandbox.memory);
            self.sums.update(sandbox.tenant, |it| it.used -= memory);
            if let Some(own) = self.by_revision.get_mut(sandbox.revision) {
                own.existing -= 1;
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

    /// Whether the revision has more sandboxes than a `max_sandboxes` that was lowered.
    pub(crate) fn is_over_max(&self, revision: RevisionId) -> bool {
        let RevisionPool { spec, live, .. } = self.of(revision);
        (spec.max_sandboxes).is_some_and(|most| *live > most.max(1))
    }

    /// Gives a sandbox another grant, or none, in the state that it is in.
    pub(crate) fn regrant(&mut self, now: Nanos, id: SandboxId, grant: Option<Grant>) {
        self.shift(now, id, self[id].state, grant);
    }

    /// Moves a sandbox on. None leaves `Stopping` or returns to `Planned`.
    pub(super) fn shift(&mut self, now: Nanos, id: SandboxId, state: State, grant: Option<Grant>) {
        let sandbox = &mut self.sandboxes[id];
        let own = &mut self.by_revision[sandbox.revision];
        self.eviction.touch(sandbox.revision);
        if let Some(list) = own.list_for(sandbox) {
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
        let [launched, is_idle, was_idle] =
            [is_launched, state.is_idle(), was.is_idle()].map(memory_if);
        let [holds, held] = [sandbox.holds_grant(), held_grant].map(usize::from);
        for sums in self.sums.both(sandbox.tenant) {
            sums.used += launched;
            sums.grants = sums.grants + holds - held;
            let idle = sums.idle_for(own);
            *idle = *idle + is_idle - was_idle;
        }
        match own.list_for(sandbox) {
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
    pub(crate) fn tenant_memory(&self, tenant: TenantId) -> &Memory {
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

    /// The idle sandbox to evict next. A reserved one goes only if the planned ones would not fit
    /// in `limit` beside the reserved ones even once all calls had ended.
    pub(crate) fn victim(&mut self, scope: Scope, limit: u64) -> Option<SandboxId> {
        self.rank_victims();
        let sums = match scope {
            Scope::Node => self.memory(),
            Scope::Tenant(tenant) => self.tenant_memory(tenant),
        };
        let counts = |&id: &SandboxId| scope.contains(self[id].tenant);
        let is_stuck = || {
            let planned = self.planned().filter(counts);
            let planned: u128 = planned.map(|id| u128::from(self[id].memory)).sum();
            sums.reserved + planned > limit.into()
        };
        let has_any = sums.idle > 0 || (sums.reserved > 0 && is_stuck());
        has_any.then(|| self.eviction.all().find(counts))?
    }

    /// The revision's next sandbox to evict, if it has had no call and no `min_warm` needs it.
    pub(crate) fn never_used(&self, revision: RevisionId) -> Option<SandboxId> {
        let own = self.of(revision);
        (own.coldest()).filter(|&it| own.spare() > 0 && self[it].uses == 0)
    }

    pub(crate) fn rank_victims(&mut self) {
        self.eviction.refresh(&self.by_revision, &self.sandboxes);
    }

    /// Each revision's first sandbox to evict, as last ranked, unless it is reserved.
    pub(crate) fn victims(&self) -> impl Iterator<Item = SandboxId> {
        self.eviction.unreserved()
    }

    /// The memory of the idle sandboxes that no `min_warm` needs.
    pub(crate) fn spare_memory(&mut self, scope: Scope) -> u128 {
        self.rank_victims();
        let Scope::Tenant(tenant) = scope else {
            return self.eviction.spare_memory();
        };
        let own = self.victims().filter(|&id| self[id].tenant == tenant);
        own.map(|id| self.of(self[id].revision).spare_memory())
            .sum()
    }

    fn count_live(&mut self, id: SandboxId, change: isize) {
        let own = &mut self.by_revision[self.sandboxes[id].revision];
        (self.sums).resize(own, |it| it.live = it.live.saturating_add_signed(change));
    }
}

impl Index<SandboxId> for Pool {
    type Output = Sandbox;

    fn index(&self, id: SandboxId) -> &Sandbox {
        &self.sandboxes[id]
    }
}
