//! Who gets the spare cores.

use std::collections::BTreeMap;

use super::demand::Call;
use super::pace::REVIEW;
use super::work::Work;
use crate::{Nanos, Placement, SandboxId};

/// A call that wants the core back freezes all that are on it, so they are at most four.
const LEAST_SHARE: f64 = 0.25;

#[derive(Debug, Default)]
pub(super) struct Loans {
    loans: Vec<Loan>,
    /// How many more calls that share all cores can begin before one needs a lent core.
    unlent: usize,
}

#[derive(Clone, Copy, Debug)]
struct Loan {
    sandbox: SandboxId,
    core: usize,
}

type Wanting<'a> = (SandboxId, &'a Work);

/// Tenants take turns at coming first, and so do the sandboxes of each.
pub(super) fn round_robin<'a>(
    now: Nanos,
    all: impl Iterator<Item = Wanting<'a>>,
) -> Vec<Wanting<'a>> {
    let mut tenants = BTreeMap::<u64, Vec<_>>::new();
    for wanting in all {
        tenants.entry(wanting.1.tenant()).or_default().push(wanting);
    }
    let (turn, count) = ((now / REVIEW) as usize, tenants.len());
    let mut order = Vec::new();
    for (tenant, own) in tenants.values().enumerate() {
        let rank = |index| ((index + turn / count) % own.len(), (tenant + turn) % count);
        order.extend(own.iter().enumerate().map(|(index, it)| (rank(index), *it)));
    }
    order.sort_unstable_by_key(|(rank, _)| *rank);
    order.into_iter().map(|(_, wanting)| wanting).collect()
}

impl Loans {
    /// A tenant's calls and loans together take no more than `tenant_cores`.
    pub(super) fn new(
        wanting: &[Wanting],
        spare: &[usize],
        calls: &[Call],
        tenant_cores: Option<usize>,
    ) -> Self {
        let mut room: Vec<_> = spare.iter().map(|&core| (core, 1.0)).collect();
        let mut taken = BTreeMap::<u64, usize>::new();
        for call in calls {
            *taken.entry(call.tenant).or_default() += 1;
        }
        let mut loans = Vec::new();
        for &(sandbox, work) in wanting {
            let (share, taken) = (
                work.share().max(LEAST_SHARE),
                taken.entry(work.tenant()).or_default(),
            );
            // An empty core comes first, and then the one that saves a move.
            let open = room.iter_mut().filter(|(_, room)| share <= *room);
            let best = open.max_by_key(|(core, room)| {
                (*room == 1.0, work.placement() == Placement::Core(*core))
            });
            if let Some((core, room)) =
                best.filter(|_| tenant_cores.is_none_or(|most| *taken < most))
            {
                (*room, *taken) = (*room - share, *taken + 1);
                loans.push(Loan {
                    sandbox,
                    core: *core,
                });
            }
        }
        let is_unlent = |core: &&usize| loans.iter().all(|loan| loan.core != **core);
        let unlent = spare.iter().filter(is_unlent).count();
        Self { loans, unlent }
    }

    pub(super) fn core_of(&self, sandbox: SandboxId) -> Option<usize> {
        let loan = self.loans.iter().find(|loan| loan.sandbox == sandbox);
        loan.map(|loan| loan.core)
    }

    pub(super) fn count_on(&self, core: usize) -> usize {
        self.loans.iter().filter(|loan| loan.core == core).count()
    }

    pub(super) fn note_call_ended(&mut self) {
        self.unlent += 1;
    }

    pub(super) fn remove(&mut self, sandbox: SandboxId) {
        self.loans.retain(|loan| loan.sandbox != sandbox);
    }

    /// Takes back the core that `sandbox` now needs for a call, from each that has borrowed it.
    pub(super) fn recall(
        &mut self,
        sandbox: SandboxId,
        placement: Placement,
        freeze: impl FnMut(SandboxId),
    ) {
        if self.loans.is_empty() {
            return;
        }
        self.remove(sandbox);
        let core = match (placement, self.loans.last()) {
            (Placement::Core(core), _) => core,
            (Placement::Shared, _) if self.unlent > 0 => return self.unlent -= 1,
            (Placement::Shared, Some(last)) => last.core,
            (Placement::Shared, None) => return,
        };
        let recalled = self.loans.extract_if(.., |loan| loan.core == core);
        recalled.map(|loan| loan.sandbox).for_each(freeze);
    }
}
