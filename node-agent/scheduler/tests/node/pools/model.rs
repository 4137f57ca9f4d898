//! What a driver knows of a node. It checks every action against the scheduler's promises.

use std::collections::{BTreeMap, BTreeSet};

use corelane_model::Strategy;
use corelane_scheduler::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Starting,
    Running,
    Paused,
    Idle,
    Frozen,
    Stopping,
}

#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) function: RevisionId,
    pub(crate) state: State,
    pub(crate) placement: Placement,
    pub(crate) calls: BTreeSet<CallId>,
    /// A call has left it unfit for more.
    pub(crate) is_spoiled: bool,
    /// Milliseconds since it began to start.
    pub(crate) age: u64,
    /// Milliseconds of CPU time since it turned busy.
    pub(crate) cpu: f64,
}

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) config: Config,
    pub(crate) specs: BTreeMap<RevisionId, RevisionSpec>,
    pub(crate) sandboxes: BTreeMap<SandboxId, Sandbox>,
    pub(crate) waiting: BTreeSet<CallId>,
    pub(crate) starts: usize,
}

impl Model {
    pub(crate) fn count(&self, function: RevisionId) -> usize {
        let own = self.sandboxes.values().filter(|it| it.function == function);
        own.count()
    }

    pub(crate) fn sandbox_of(&self, call: CallId) -> Option<SandboxId> {
        let found = self.sandboxes.iter().find(|it| it.1.calls.contains(&call));
        found.map(|(&id, _)| id)
    }

    pub(crate) fn get(&mut self, id: SandboxId) -> &mut Sandbox {
        self.sandboxes.get_mut(&id).expect("no such sandbox")
    }

    pub(crate) fn carry_out(&mut self, action: Action) {
        use State::{Frozen, Idle, Paused, Running, Stopping};
        match action {
            Action::Start {
                sandbox,
                revision: function,
                placement,
            } => self.start(sandbox, function, placement),
            Action::Run {
                call,
                sandbox,
                placement,
                ..
            } => {
                let sandbox = self.shift(sandbox, &[Idle, Frozen], Running);
                assert!(sandbox.calls.is_empty() && !sandbox.is_spoiled);
                (sandbox.placement, sandbox.cpu) = (placement, 0.0);
                sandbox.calls.insert(call);
                assert!(self.waiting.remove(&call), "answered twice");
            }
            Action::Join { call, sandbox, .. } => {
                assert!(matches!(
                    self.config.strategy,
                    Strategy::Adaptive | Strategy::Shared
                ));
                let sandbox = self.shift(sandbox, &[Running], Running);
                assert!(!sandbox.is_spoiled);
                sandbox.calls.insert(call);
                let (calls, function) = (sandbox.calls.len(), sandbox.function);
                assert!(calls <= self.specs[&function].concurrency);
                assert!(self.waiting.remove(&call), "answered twice");
            }
            Action::Freeze { sandbox } => _ = self.shift(sandbox, &[Idle], Frozen),
            Action::Pause { sandbox } => {
                let function = self.shift(sandbox, &[Running], Paused).function;
                assert!(self.specs[&function].pausable);
            }
            Action::Resume { sandbox, placement } => {
                self.shift(sandbox, &[Running, Paused], Running).placement = placement;
            }
            Action::Stop { sandbox } => _ = self.shift(sandbox, &[Idle, Frozen], Stopping),
            Action::Refuse { call, .. } => assert!(self.waiting.remove(&call), "answered twice"),
            Action::Prepare { .. } | Action::Measure { .. } => {}
        }
    }

    fn shift(&mut self, id: SandboxId, from: &[State], to: State) -> &mut Sandbox {
        let sandbox = self.get(id);
        assert!(from.contains(&sandbox.state), "{sandbox:?} became {to:?}");
        sandbox.state = to;
        sandbox
    }

    fn start(&mut self, id: SandboxId, function: RevisionId, placement: Placement) {
        let spec = self.specs[&function];
        let all = || self.sandboxes.values().map(|it| self.specs[&it.function]);
        let memory = |tenant: Option<u64>| {
            let held = all().filter(|it| tenant.is_none_or(|tenant| it.tenant == tenant));
            spec.memory + held.map(|it| it.memory).sum::<u64>()
        };
        assert!(memory(None) <= self.config.memory_pool);
        assert!(memory(Some(spec.tenant)) <= self.config.tenant_memory);
        let namesakes = all().filter(|it| it.name == spec.name).count();
        let most = spec.max_sandboxes.unwrap_or(usize::MAX);
        assert!(
            namesakes < most || self.count(function) == 0,
            "too many sandboxes"
        );
        let sandbox = Sandbox {
            function,
            state: State::Starting,
            placement,
            calls: BTreeSet::new(),
            is_spoiled: false,
            age: 0,
            cpu: 0.0,
        };
        self.sandboxes.insert(id, sandbox);
        self.starts += 1;
    }
}
