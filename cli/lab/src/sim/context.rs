//! What all nodes share while one sequence of calls is simulated.

use std::cell::{Cell, OnceCell, RefCell};

use corelane_model::Reason;
use corelane_scheduler::{Refusal, RevisionSpec};

use super::setup::Setup;
use crate::limits::MAX_WARM_SANDBOXES;
use crate::{Call, Names, Outcome, Reasons, Workload};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) setup: &'a Setup,
    pub(super) workload: &'a Workload,
    /// Each function's typical call. Only a warm-up needs them.
    pub(super) typical: &'a OnceCell<Vec<Option<Call>>>,
    pub(super) outcomes: &'a [Cell<Outcome>],
    pub(super) reasons: &'a RefCell<Reasons>,
}

impl Context<'_> {
    pub(super) fn spec(&self, function: u32, tenants: &mut Names) -> RevisionSpec {
        let function = &self.workload.functions[function as usize];
        RevisionSpec {
            memory: self.setup.memory.resolve(function.memory),
            min_warm: self.setup.min_warm,
            tenant: namespace(&function.name).map_or(0, |it| 1 + u64::from(tenants.intern(it))),
            ..RevisionSpec::default()
        }
    }

    /// How many calls the function gets at once on each node, before the workload.
    pub(super) fn warm_calls(&self, function: u32) -> usize {
        let most = match self.setup.config.strategy.pins() {
            true => self.setup.config.cores,
            false => MAX_WARM_SANDBOXES,
        };
        let traced = self.workload.functions[function as usize].warm;
        most.min(self.setup.warm.resolve(traced) as usize)
    }

    pub(super) fn typical_call(&self, function: u32) -> Call {
        let typical = self.typical.get_or_init(|| self.workload.typical_calls());
        typical[function as usize].unwrap_or_default()
    }

    pub(super) fn note(&self, index: usize, change: impl FnOnce(&mut Outcome)) {
        let mut outcome = self.outcomes[index].get();
        change(&mut outcome);
        self.outcomes[index].set(outcome);
    }

    pub(super) fn reason(&self, refusal: Refusal) -> u32 {
        self.reasons.borrow_mut().intern(&reason(refusal))
    }
}

/// Of a function named `namespace/name`.
fn namespace(function: &str) -> Option<&str> {
    let (namespace, name) = function.split_once('/')?;
    (!name.contains('/')).then_some(namespace)
}

fn reason(refusal: Refusal) -> Reason {
    match refusal {
        Refusal::QueueFull | Refusal::QueueBytes | Refusal::QueueShare => Reason::QueueFull,
        Refusal::QueueTimeout => Reason::QueueTimeout,
        Refusal::TooLarge => Reason::ExceedsMemoryPool,
        Refusal::ChainTooLarge(_) => Reason::ChainTooLarge,
        Refusal::ChainBlocked(_) => Reason::ChainBlocked,
        Refusal::Removed => Reason::UnknownFunction,
        Refusal::PrepareFailed(_) | Refusal::StartFailed(_) => Reason::StartFailed,
    }
}
