//! `Adaptive`: the call with the least work left runs, and one that mostly waits runs beside it.
//!
//! Queued and paused calls have entries in a fair queue. The first gets room beside a core's owner,
//! a core with no owner, or the core of a much longer call. Calls that have begun are jobs, which
//! are reviewed as they run.

mod admission;
mod backlog;
mod concurrency;
mod fair_queue;
mod growth;
mod job;
mod jobs;
mod measurement;
mod memory;
mod placement;
mod preemption;
mod proposal;
mod proposer;
mod runner;

use self::admission::{Admission, MOST_OF_A_TENANT};
use self::backlog::Backlog;
use self::fair_queue::{Entry, FairQueue};
use self::growth::Growth;
use self::job::{Position, Role};
use self::jobs::Jobs;
use self::memory::MemoryWait;
use self::placement::Placer;
use self::proposal::{Proposal, Step, estimate};
use self::proposer::Proposer;
use self::runner::{Runner, account_for};
use super::{Dispatched, Ended, Forecaster, Lacks, Policy, children, joins, uninterrupted};
use crate::estimates::profile::{Estimate, Kind};
use crate::estimates::share::{LIGHT, Reading};
use crate::estimates::waits::SandboxWait;
use crate::forecast::Begun;
use crate::node::cores::{Core, Grant};
use crate::node::pool::{EvictionOrder, State};
use crate::node::queue::{Call, Stage};
use crate::node::tenants::{Account, LEEWAY};
use crate::node::{Listener, Node};
use crate::{
    Action, CallKey, Nanos, Obstacle, Placement, RevisionId, SandboxId, TenantId, Usage, nanos,
};

#[derive(Debug, Default)]
pub(crate) struct Adaptive {
    backlog: Backlog,
    order: FairQueue,
    jobs: Jobs,
    memory: MemoryWait,
    dispatched: Dispatched,
}

impl Adaptive {
    /// Serves proposals in order, until one finds no core.
    fn serve_queue(&mut self, node: &mut Node) {
        loop {
            joins::fill(self, node);
            self.serve_memory_waiter(node);
            let Some(proposal) = self.proposer(node).first() else {
                break;
            };
            if !self.may_begin(node, &proposal) {
                self.serve_instead(node, &proposal);
            } else if !self.memory.lets_pass(node, &proposal) {
                break;
            } else if !self.serve(node, proposal) {
                if !self
                    .placer(node, proposal.revision, None)
                    .allowed()
                    .is_limited()
                {
                    break;
                }
                self.order.pass(proposal.entry.account);
            }
        }
        self.order.readmit(&node.tenants);
        // Only by finishing can paused calls give up the memory that a call waits for.
        while self.memory.revision().is_some() {
            let Some(sandbox) = self.jobs.preempted().next() else {
                break;
            };
            let job = &self.jobs[sandbox];
            let Some(at) = self
                .placer(node, job.revision, Some(sandbox))
                .free(job.share)
            else {
                break;
            };
            self.runner(node).assign(sandbox, at);
        }
    }

    fn serve_memory_waiter(&mut self, node: &mut Node) {
        if let Some((call, revision)) = self.memory.take() {
            if memory::is_all_it_lacks(node, call, revision) {
                let at = self.placer(node, revision, None).any(1.0);
                self.start(node, call, at);
            }
            self.memory.release(node, revision);
        }
    }

    fn may_begin(&self, node: &Node, proposal: &Proposal) -> bool {
        matches!(proposal.step, Step::Resume(_) | Step::Divert(_))
            || (self.admission(node).admits(&proposal.entry)
                && !memory::is_over_budget(node, proposal))
    }

    /// Serves a later entry of the tenant whose proposal may not begin, or else lets others pass.
    fn serve_instead(&mut self, node: &mut Node, proposal: &Proposal) {
        let own = proposal.entry.account;
        let has_begun = |_: Admission, entry: &Entry| entry.has_begun();
        if memory::is_over_budget(node, proposal) {
            // Only by finishing can its calls give up memory, and no other of them may take that.
            let accounts = Account::both(own.tenant);
            if !accounts
                .iter()
                .any(|&it| self.serve_first(node, it, has_begun))
            {
                accounts.into_iter().for_each(|it| self.order.pass(it));
            }
        } else if !self.serve_first(node, own, |admission, entry| admission.admits(entry))
            && !self.serve_first(node, own, has_begun)
        {
            self.order.pass(own);
        }
    }

    fn serve_first(
        &mut self,
        node: &mut Node,
        account: Account,
        suits: fn(Admission, &Entry) -> bool,
    ) -> bool {
        loop {
            let found = (self.order.entries(account)).find(|it| suits(self.admission(node), it));
            let Some(&entry) = found else {
                return false;
            };
            let renewed = self.proposer(node).renew(entry.candidate);
            if let Some(proposal) = renewed.filter(|it| it.entry == entry) {
                return self.may_begin(node, &proposal)
                    && self.memory.lets_pass(node, &proposal)
                    && self.serve(node, proposal);
            }
        }
    }

    /// Says whether it found a core, at another's expense if that pays, or needed none.
    fn serve(&mut self, node: &mut Node, proposal: Proposal) -> bool {
        let (sandbox, share) = match proposal.step {
            Step::Run(_, sandbox) | Step::Resume(sandbox) => {
                (Some(sandbox), proposal.estimate.share)
            }
            Step::Start(_) => (None, 1.0),
            Step::Divert(call) => {
                node.divert(self, call);
                return true;
            }
        };
        let free = self.placer(node, proposal.revision, sandbox).free(share);
        let Some(at) = free.or_else(|| {
            let core = preemption::core_to_take(&mut self.runner(node), &proposal, sandbox)?;
            Some((Role::Owner, core))
        }) else {
            return false;
        };
        if let Step::Run(call, _) | Step::Start(call) = proposal.step {
            keep_account(node, call, proposal.entry.account);
        }
        match proposal.step {
            Step::Run(call, sandbox) => self.run(node, call, sandbox, proposal.estimate, at, false),
            Step::Resume(sandbox) => self.runner(node).assign(sandbox, at),
            Step::Start(call) => self.start(node, call, at),
            Step::Divert(_) => unreachable!("it needs no core"),
        }
        true
    }

    fn run(
        &mut self,
        node: &mut Node,
        call: CallKey,
        sandbox: SandboxId,
        estimate: Estimate,
        at: Position,
        is_cold: bool,
    ) {
        node.vacate(sandbox);
        let waited = node.begin_call(self, call, sandbox, Grant::Preemptible(at.1));
        self.runner(node).begin_call(call, sandbox, estimate, at);
        node.send_run(
            call,
            sandbox,
            Placement::Core(at.1),
            is_cold.then_some(waited),
        );
    }

    /// Runs a call whose turn has come already. With no core free, it contends for one.
    fn run_anywhere(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId, is_cold: bool) {
        let (revision, estimate) = (node.queue[call].revision, estimate(node, call));
        let at = self
            .placer(node, revision, Some(sandbox))
            .any(estimate.share);
        self.run(node, call, sandbox, estimate, at, is_cold);
    }

    /// Starts a sandbox for the call, or lets it wait for the memory.
    fn start(&mut self, node: &mut Node, call: CallKey, at: Position) {
        let revision = node.queue[call].revision;
        let warm_up = node.pool.of(revision).warm_ups.front();
        if warm_up.is_none() && !memory::make_room(self, node, revision) {
            self.memory.begin(call, revision);
            return node.queue.touch(revision);
        }
        let sandbox = warm_up.unwrap_or_else(|| node.plan(self, revision));
        node.revisions[revision].sandbox_wait = SandboxWait::default();
        if node.failures.is_in_doubt(revision) {
            return node.queue.touch(revision);
        }
        let waited = node.now - node.queue[call].arrival.at;
        let account = account_for(node, revision, waited - node.queue[call].waived);
        self.runner(node).begin_start(sandbox, account, at);
        node.set_stage(self, call, Stage::Cold);
    }

    fn make_room_for_child(&mut self, node: &mut Node, call: CallKey) -> Result<(), Lacks> {
        let revision = node.queue[call].revision;
        if node.pool.of(revision).warm_ups.len() > 0 {
            return Ok(());
        }
        if !node.budget().can_fit_tenant(revision) {
            return Err(Lacks::Sandbox);
        }
        if memory::make_room(self, node, revision) {
            return Ok(());
        }
        // Other tenants' sandboxes are spared only while its own can make the room.
        if node.budget().can_fit_pool(revision) && node.headroom().callers_fill_tenant(revision) {
            node.plan(self, revision);
            return Ok(());
        }
        if node.pool.of(revision).live == 0 && self.memory.revision().is_none() {
            self.memory.begin(call, revision);
        }
        Err(Lacks::Memory)
    }

    /// Whether a call that is known to compute should have a free core, and not join `sandbox`.
    fn would_rather_spread(&self, node: &mut Node, call: CallKey, sandbox: SandboxId) -> bool {
        let revision = node.queue[call].revision;
        let has_choice = self.jobs[sandbox].role != Role::CoScheduled
            && node.queue[call].stage == Stage::Ranked
            && self.memory.revision().is_none()
            && self.is_learned(node, revision)
            && self.placer(node, revision, None).free(1.0).is_some()
            && !self.is_blocked(node, revision);
        if !has_choice {
            return false;
        }
        let (estimate, own) = (estimate(node, call), node.pool.of(revision));
        let may_start = own.starting() == 0 && !node.may_not_start(revision);
        estimate.share >= LIGHT
            && (own.warmest().is_some() || may_start && self.growth().pays(node, call, estimate))
    }

    /// Makes a job of a call or a start that has held a core under another policy.
    fn adopt(
        &mut self,
        node: &mut Node,
        sandbox: SandboxId,
        was: Placement,
        call: Option<CallKey>,
    ) {
        let revision = node.pool[sandbox].revision;
        let at = match was {
            Placement::Core(core) if node.cores[core].owner().is_none() => (Role::Owner, core),
            Placement::Core(core) => (Role::Contending, core),
            Placement::Shared => self.placer(node, revision, None).any(1.0),
        };
        let Some(call) = call else {
            let account = account_for(node, revision, 0);
            return self.runner(node).begin_start(sandbox, account, at);
        };
        let estimate = estimate(node, call);
        self.runner(node).adopt_call(call, sandbox, estimate, at);
        if was == Placement::Shared {
            let placement = Placement::Core(at.1);
            node.emit(Action::Resume { sandbox, placement });
        }
    }

    fn runner<'a>(&'a mut self, node: &'a mut Node) -> Runner<'a> {
        let Self {
            jobs,
            order,
            backlog,
            ..
        } = self;
        Runner {
            node,
            jobs,
            order,
            backlog,
        }
    }

    fn proposer<'a>(&'a mut self, node: &'a mut Node) -> Proposer<'a> {
        let Self {
            backlog,
            order,
            jobs,
            memory,
            ..
        } = self;
        Proposer {
            node,
            backlog,
            order,
            memory,
            jobs,
        }
    }

    fn placer<'a>(
        &'a self,
        node: &'a Node,
        revision: RevisionId,
        sandbox: Option<SandboxId>,
    ) -> Placer<'a> {
        Placer::new(node, &self.jobs, revision, sandbox)
    }

    fn admission<'a>(&'a self, node: &'a Node) -> Admission<'a> {
        Admission::new(node, &self.jobs, &self.order)
    }

    fn growth(&self) -> Growth<'_> {
        Growth::new(&self.backlog, &self.jobs, &self.memory)
    }
}

/// An overdue call may be served for being short. It then stays on that account for a little while,
/// or the next short one would pause it at once, and so on down the whole queue.
fn keep_account(node: &mut Node, call: CallKey, account: Account) {
    let (waited, overdue) = (
        node.now - node.queue[call].arrival.at,
        node.config.overdue_after(),
    );
    let waived = match account.is_overdue {
        true => 0,
        false => waited.saturating_sub(overdue - LEEWAY.min(overdue / 4)),
    };
    node.queue.waive(call, waived);
}

impl Listener for Adaptive {
    fn on_revision_added(&mut self, revision: RevisionId, tenant: TenantId) {
        self.backlog.add_revision(revision);
        self.order.add_revision(revision, tenant);
    }

    fn on_revision_removed(&mut self, node: &Node, revision: RevisionId) {
        self.backlog.remove_revision(revision);
        (self.order).remove_revision(&node.tenants, revision, node.revisions[revision].tenant);
    }

    fn on_enqueue(&mut self, node: &mut Node, id: CallKey) {
        let Call {
            revision,
            stage,
            kind,
            ..
        } = node.queue[id];
        if stage == Stage::Ranked {
            let class = node.revisions[revision].profile.pin(kind);
            node.queue.set_class(id, class);
            self.backlog.insert(id, &node.queue[id]);
        }
        node.queue.touch(revision);
    }

    fn on_dequeue(&mut self, node: &mut Node, id: CallKey) {
        let call = &node.queue[id];
        if call.stage == Stage::Ranked {
            node.revisions[call.revision].profile.unpin(call.class);
            self.backlog.remove(id, call);
        }
        node.queue.touch(call.revision);
    }

    fn on_grant_lost(&mut self, node: &mut Node, sandbox: SandboxId, _grant: Grant) {
        self.runner(node).end(sandbox);
    }
}

impl Policy for Adaptive {
    /// Clears the cores that are gone, and takes over whatever holds a core.
    fn configure(&mut self, node: &mut Node) {
        node.pool.evict_in(EvictionOrder::LeastWorthKeeping);
        // A tenant's limit is on the cores that it is on, however many of its jobs each has.
        node.pool.limit_grants(None);
        let count = node.config.cores.max(1);
        self.order.count_preempted_up_to(MOST_OF_A_TENANT * count);
        self.jobs.set_cores(node.cores.all().len());
        for sandbox in self.jobs.ids() {
            let (core, is_start) = (self.jobs[sandbox].core, self.jobs[sandbox].is_start());
            if core >= count && is_start {
                self.runner(node).end(sandbox);
            } else if core >= count {
                self.runner(node)
                    .assign(sandbox, (Role::Contending, core % count));
            }
        }
        let mut foreign = node.pool.grants();
        foreign.retain(|(_, grant)| !matches!(grant, Grant::Preemptible(_)));
        for &(_, grant) in &foreign {
            node.cores.release(grant, None);
        }
        node.cores.drop_retired();
        let running = node.queue.running();
        for (sandbox, grant) in foreign {
            let was = node.cores.placement(Some(grant));
            self.adopt(node, sandbox, was, running.get(sandbox).copied());
        }
        self.runner(node).resume_unpausable();
        for revision in node.revisions.ids() {
            node.queue.touch(revision);
        }
    }

    /// Owners keep their cores if they may, and all other calls go on unpinned.
    fn stop(&mut self, node: &mut Node) {
        let grants = node.pool.grants();
        let end = |(sandbox, _)| (sandbox, self.runner(node).end(sandbox));
        let ended: Vec<_> = grants.into_iter().map(end).collect();
        let pinned = if node.config.strategy.pins() {
            node.config.cores
        } else {
            0
        };
        for (sandbox, job) in ended {
            let owner = job.filter(|it| it.role == Role::Owner && it.core < pinned);
            let grant = node.cores.hold(sandbox, owner.map(|it| it.core));
            node.pool.regrant(node.now, sandbox, Some(grant));
            if node.pool[sandbox].state == State::Busy && grant == Grant::Unpinned {
                let placement = Placement::Shared;
                node.emit(Action::Resume { sandbox, placement });
            }
        }
    }

    /// Children compete as other calls do, and then get any room that is left over.
    fn dispatch(&mut self, node: &mut Node) -> Dispatched {
        if node.child_lacks_memory {
            children::serve(self, node, |node, it| node.pool.of(it).idle() == 0);
        }
        self.serve_queue(node);
        if children::serve(self, node, |_, _| true) {
            self.serve_queue(node);
        }
        self.dispatched = match self.memory.revision().is_some() || node.child_lacks_memory {
            true => Dispatched::ShortOfMemory,
            false => Dispatched::All,
        };
        self.dispatched
    }

    fn lacks_memory(&self, node: &Node) -> bool {
        self.dispatched == Dispatched::ShortOfMemory
            || node.budget().has_waiters()
            || node
                .blocked_with_calls()
                .any(|it| memory::may_not_grow(node, it))
    }

    fn core_obstacle(&self, node: &Node, revision: RevisionId) -> Option<Obstacle> {
        if self.placer(node, revision, None).allowed().is_limited() {
            return Some(Obstacle::TenantCores);
        }
        (self.jobs.count_preempted() > 0 || !node.cores.has_unowned()).then_some(Obstacle::Cores)
    }

    fn run_at_once(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) {
        node.tenants.note_first(node.pool[sandbox].tenant);
        self.run_anywhere(node, call, sandbox, false);
    }

    /// It stays unfrozen while its core has no owner.
    fn release(
        &mut self,
        node: &mut Node,
        sandbox: SandboxId,
        grant: Grant,
        is_paused: bool,
    ) -> bool {
        self.runner(node).end(sandbox);
        let is_unowned = |core: &Core| core.owner().is_none();
        let Grant::Preemptible(core) = grant else {
            return false;
        };
        let stays = !is_paused && node.cores.all().get(core).is_some_and(is_unowned);
        if stays && let Some(other) = node.cores.keep_thawed(core, sandbox) {
            node.freeze(other);
        }
        stays
    }

    fn offer(&mut self, node: &mut Node, sandbox: SandboxId, is_new: bool) -> bool {
        let Some(call) = node.queue.first(node.pool[sandbox].revision, Stage::Cold) else {
            return false;
        };
        self.run_anywhere(node, call, sandbox, is_new);
        true
    }

    fn has_headroom(&self, node: &Node, revision: RevisionId) -> bool {
        proposer::has_headroom(node, revision)
    }

    fn is_blocked(&self, node: &Node, revision: RevisionId) -> bool {
        proposer::is_blocked(node, revision)
    }

    fn may_serve_orphan(&self, _node: &Node, _revision: RevisionId) -> bool {
        true
    }

    fn serve_child(
        &mut self,
        node: &mut Node,
        call: CallKey,
        idle: Option<SandboxId>,
    ) -> Result<(), Lacks> {
        let (revision, estimate) = (node.queue[call].revision, estimate(node, call));
        if idle.is_none() {
            let own = node.pool.of(revision);
            // Its revision's sandboxes may all be waiting, in the end, for this call.
            let is_late = node.callers.has_called(revision)
                && own.starting() == 0
                && node.now - node.queue[call].since >= node.cold_start(revision);
            if !(is_late || own.live == 0 || self.growth().pays(node, call, estimate)) {
                return Err(Lacks::Sandbox);
            }
        }
        let free = (self.placer(node, revision, idle)).free(idle.map_or(1.0, |_| estimate.share));
        let parent = node.queue[call]
            .parent()
            .and_then(|it| node.queue.sandbox_of(it));
        let owner = parent.filter(|&it| self.jobs[it].role == Role::Owner);
        if free.is_none() && owner.is_none() {
            return Err(Lacks::Core);
        }
        if idle.is_none() {
            self.make_room_for_child(node, call)?;
        }
        let at = free.or_else(|| owner.map(|it| self.runner(node).lend_core(it)));
        match (at.ok_or(Lacks::Core)?, idle) {
            (at, Some(sandbox)) => self.run(node, call, sandbox, estimate, at, false),
            (at, None) => self.start(node, call, at),
        }
        Ok(())
    }

    /// Calls are spread among the sandboxes that compute.
    fn join_cost(&self, sandbox: SandboxId, calls: usize) -> Option<usize> {
        match self.jobs[sandbox].role {
            Role::Paused => None,
            Role::Owner | Role::Contending => Some(calls),
            Role::CoScheduled => Some(0),
        }
    }

    fn join(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) -> bool {
        if self.would_rather_spread(node, call, sandbox) {
            return false;
        }
        let paused = self.jobs[sandbox].paused;
        node.join(self, call, sandbox, paused);
        concurrency::follow_newest(&mut self.runner(node), sandbox);
        true
    }

    fn learn(
        &mut self,
        node: &mut Node,
        call: CallKey,
        sandbox: SandboxId,
        usage: Option<Usage>,
    ) -> Nanos {
        let time = concurrency::time_on_core(&mut self.runner(node), call, sandbox);
        let (cpu, delay) = usage.map_or((time, 0), |it| (nanos(it.cpu), nanos(it.delay)));
        let contenders = self.jobs[sandbox].meter.most_contenders;
        let (call, reading) = (
            &node.queue[call],
            Reading {
                cpu,
                delay,
                time,
                contenders,
            },
        );
        node.revisions[call.revision]
            .profile
            .learn(call.kind, reading);
        time
    }

    fn on_call_end(&mut self, node: &mut Node, ended: Ended) -> bool {
        let lender = (ended.parent)
            .filter(|&it| {
                node.queue
                    .get(it)
                    .is_some_and(|it| it.core_borrower == Some(ended.call))
            })
            .and_then(|it| node.queue.sandbox_of(it))
            .filter(|&it| self.jobs[it].loan.is_some());
        let mut runner = self.runner(node);
        if let Some(lender) = lender {
            // What it owes depends on who has owned its core, which is about to change.
            runner.accrue(lender);
        }
        let job = if ended.was_last {
            runner.end(ended.sandbox)
        } else {
            concurrency::follow_newest(&mut runner, ended.sandbox);
            None
        };
        if let Some(lender) = lender {
            runner.end_loan(lender);
        }
        job.is_some_and(|it| it.role == Role::Paused)
    }

    fn on_abandoned(&mut self, node: &mut Node, sandbox: SandboxId) -> bool {
        let job = &mut self.jobs[sandbox];
        job.is_abandoned = concurrency::all_have_left(node, sandbox);
        if job.role == Role::Paused {
            let at = (job.role, job.core);
            self.runner(node).assign(sandbox, at);
        }
        true
    }

    fn on_usage(&mut self, node: &mut Node, sandbox: SandboxId, usage: Usage) -> bool {
        self.jobs
            .get(sandbox)
            .is_some_and(|it| it.role != Role::Paused)
            && measurement::apply(&mut self.runner(node), sandbox, usage)
    }

    fn on_pausable_changed(&mut self, node: &mut Node) {
        self.runner(node).resume_unpausable();
    }

    fn next_timeout(&self, node: &Node) -> Nanos {
        let review = self.jobs.next_review(node).map_or(Nanos::MAX, |it| it.0);
        review.min(proposer::next_overdue(node).map_or(Nanos::MAX, |it| it.0))
    }

    fn on_timeout(&mut self, node: &mut Node) {
        self.runner(node).review_due();
    }
}

impl Forecaster for Adaptive {
    fn is_learned(&self, node: &Node, revision: RevisionId) -> bool {
        node.revisions[revision].profile.is_learned()
    }

    fn estimate(&self, node: &Node, revision: RevisionId, kind: Kind) -> Estimate {
        node.revisions[revision].profile.foresee(kind)
    }

    fn expected_range(&self, node: &Node, revision: RevisionId) -> Option<(Nanos, Nanos)> {
        let classes = node.revisions[revision].profile.classes().iter();
        let means = classes.filter_map(|class| class.durations.mean());
        means.clone().min().zip(means.max())
    }

    fn priority(&self, _call: Option<&Call>, estimate: Estimate) -> u64 {
        estimate.time
    }

    fn ranked(&self, node: &Node, revision: RevisionId) -> Vec<(usize, Estimate)> {
        let classes = self
            .backlog
            .classes(revision, &node.revisions[revision].profile);
        classes
            .map(|(calls, estimate)| (calls.len(), estimate))
            .collect()
    }

    fn sheddable(&self, node: &mut Node, revision: RevisionId) -> Vec<(CallKey, Nanos)> {
        let parked =
            (node.queue.newest_first(revision, Stage::Parked)).find(|&it| !node.must_keep(it));
        let parked = parked.map(|call| (call, estimate(node, call).time));
        let classes = self
            .backlog
            .classes(revision, &node.revisions[revision].profile);
        let ranked = classes.filter_map(|(calls, estimate)| {
            let call = self
                .backlog
                .newest_first(calls)
                .find(|&it| !node.must_keep(it))?;
            Some((call, estimate.time))
        });
        ranked.chain(parked).collect()
    }

    fn key(&self, _node: &Node, _revision: RevisionId, work: Nanos) -> Nanos {
        work
    }

    fn seniority(&self, _node: &Node) -> Nanos {
        0
    }

    fn begun(&self, node: &Node, id: CallKey) -> Begun {
        let mut begun = uninterrupted(self, node, id);
        if let Some(job) = node.queue.sandbox_of(id).map(|it| &self.jobs[it]) {
            begun.is_heavy = job.role != Role::CoScheduled;
            begun.left = if job.role == Role::Paused {
                job.left
            } else {
                // The job's own figure is only as fresh as its last review.
                let age = job.age + (node.now - job.since);
                let known = node.revisions[job.revision]
                    .profile
                    .left(node.queue[id].kind, age);
                known.unwrap_or(job.guess_left(age))
            };
        }
        begun.key = preemption::much_shorter_than(begun.left);
        begun
    }

    fn busy_cores(&self, node: &Node) -> usize {
        node.cores.owned()
    }

    /// A short call can take the core of a long one.
    fn openings(&self, _node: &Node, free: usize) -> u64 {
        free.max(1) as u64
    }

    fn displaced_work(&self, node: &Node) -> u128 {
        let left = |sandbox| u128::from(self.jobs[sandbox].left_at(node.now));
        self.jobs.preempted().map(left).sum()
    }

    fn is_behind_memory(&self, _node: &Node) -> bool {
        self.memory.revision().is_some()
    }

    fn start_obstacle(&self, node: &Node, revision: RevisionId) -> Option<Obstacle> {
        if self.memory.revision() == Some(revision) {
            return Some(Obstacle::Memory);
        }
        (node.pool.of(revision).live > 0).then_some(Obstacle::BusySandboxes)
    }

    /// A limit on tenants' cores rules that out.
    fn is_core_idle(&self, node: &Node, index: usize) -> bool {
        node.config.tenant_cores().is_none()
            && node.cores.all().get(index).is_some_and(Core::is_idle)
    }
}
