//! Checks every action against the scheduler's promises.

use corelane_model::Strategy;
use corelane_scheduler::*;

use super::{Node, Sandbox, State};

impl Node {
    pub(super) fn carry_out(&mut self, action: Action) {
        match action {
            Action::Prepare { revision: function } => assert!(self.preparing.insert(function)),
            Action::Start {
                sandbox,
                revision: function,
                placement,
            } => {
                assert!(self.prepared.contains(&function), "started with no image");
                assert!(!self.sandboxes.contains_key(&sandbox));
                self.occupy(sandbox, function, State::Starting, placement);
                let memory = self
                    .sandboxes
                    .values()
                    .map(|it| self.specs[&it.function].memory);
                assert!(
                    memory.sum::<u64>() <= self.config.memory_pool,
                    "pool exceeded"
                );
                let held = self.memory_of(self.specs[&function].tenant);
                assert!(held <= self.config.tenant_memory, "tenant's limit exceeded");
            }
            Action::Run {
                call,
                sandbox,
                placement,
                ..
            } => {
                let Sandbox {
                    function, state, ..
                } = self.sandboxes[&sandbox];
                assert_eq!(self.waiting.remove(&call), Some(function), "answered twice");
                assert!(matches!(state, State::Idle | State::Frozen));
                let shares = self.config.strategy == Strategy::Shared;
                assert_eq!(placement == Placement::Shared, shares);
                self.occupy(sandbox, function, State::Running(call), placement);
            }
            Action::Join { .. } => panic!("its functions take one call at a time"),
            Action::Freeze { sandbox } => assert_eq!(self.set(sandbox, State::Frozen), State::Idle),
            Action::Pause { sandbox } => {
                let Sandbox {
                    function, state, ..
                } = self.sandboxes[&sandbox];
                let State::Running(call) = state else {
                    panic!("paused while {state:?}");
                };
                assert!(
                    self.specs[&function].pausable && self.config.strategy == Strategy::Adaptive
                );
                self.set(sandbox, State::Paused(call));
            }
            Action::Resume { sandbox, placement } => {
                let Sandbox {
                    function, state, ..
                } = self.sandboxes[&sandbox];
                let (State::Running(call) | State::Paused(call)) = state else {
                    panic!("resumed while {state:?}");
                };
                assert!(
                    placement != Placement::Shared || self.config.strategy != Strategy::Adaptive
                );
                self.occupy(sandbox, function, State::Running(call), placement);
            }
            Action::Measure { sandbox } => {
                assert!(matches!(self.sandboxes[&sandbox].state, State::Running(_)));
            }
            Action::Stop { sandbox } => {
                let was = self.set(sandbox, State::Stopping);
                assert!(matches!(was, State::Idle | State::Frozen));
            }
            Action::Refuse { call, .. } => {
                assert!(self.waiting.remove(&call).is_some(), "answered twice");
            }
        }
    }

    fn occupy(&mut self, id: SandboxId, function: RevisionId, state: State, placement: Placement) {
        self.sandboxes.remove(&id);
        let is_adaptive = self.config.strategy == Strategy::Adaptive;
        if let Placement::Core(core) = placement {
            assert!(core < self.config.cores);
            for other in self
                .sandboxes
                .values()
                .filter(|it| it.placement == placement)
            {
                let is_off = matches!(other.state, State::Frozen | State::Stopping);
                let may_share = is_adaptive || (other.may_share && other.state == State::Starting);
                assert!(is_off || may_share, "core {core} given twice");
            }
        }
        let sandbox = Sandbox {
            function,
            state,
            placement,
            may_share: is_adaptive,
        };
        self.sandboxes.insert(id, sandbox);
    }

    pub(super) fn set(&mut self, id: SandboxId, state: State) -> State {
        let sandbox = self.sandboxes.get_mut(&id).expect("no such sandbox");
        std::mem::replace(&mut sandbox.state, state)
    }
}
