//! Which idle sandbox goes first: the least recently used, with those under `min_warm` last.
//!
//! Each function offers one candidate. A warm call only marks its function as changed, and the
//! order is brought up to date when memory is short.

use std::collections::BTreeSet;

use slotmap::{SecondaryMap, SlotMap};

use super::{Sandbox, Stock};
use crate::{FunctionId, Nanos, SandboxId};

#[derive(Debug, Default)]
pub(super) struct Eviction {
    order: BTreeSet<Candidate>,
    offers: SecondaryMap<FunctionId, Offer>,
    changed: Vec<FunctionId>,
    spare_memory: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    protected: bool,
    idle_since: Nanos,
    sandbox: SandboxId,
}

#[derive(Debug, Default)]
struct Offer {
    candidate: Option<Candidate>,
    spare_memory: u128,
    changed: bool,
}

impl Eviction {
    pub(super) fn touch(&mut self, function: FunctionId) {
        if let Some(entry) = self.offers.entry(function)
            && !std::mem::replace(&mut entry.or_default().changed, true)
        {
            self.changed.push(function);
        }
    }

    pub(super) fn forget(&mut self, function: FunctionId) {
        self.offers.remove(function);
    }

    pub(super) fn refresh(
        &mut self,
        stocks: &SecondaryMap<FunctionId, Stock>,
        sandboxes: &SlotMap<SandboxId, Sandbox>,
    ) {
        for function in self.changed.drain(..) {
            let stock = &stocks[function];
            let offer = Offer {
                candidate: stock.coldest().map(|sandbox| Candidate {
                    protected: stock.spare() == 0,
                    idle_since: sandboxes[sandbox].idle_since,
                    sandbox,
                }),
                spare_memory: stock.memory_of(stock.spare()),
                changed: false,
            };
            let old = &mut self.offers[function];
            if let Some(candidate) = &old.candidate {
                self.order.remove(candidate);
            }
            self.order.extend(offer.candidate);
            self.spare_memory = self.spare_memory - old.spare_memory + offer.spare_memory;
            *old = offer;
        }
    }

    pub(super) fn victim(&self) -> Option<SandboxId> {
        self.order.first().map(|candidate| candidate.sandbox)
    }

    pub(super) fn spare_memory(&self) -> u128 {
        self.spare_memory
    }
}
