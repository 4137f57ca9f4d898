//! Sorts the calls that ran near one call by how they stood to it.

#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use corelane_model::Order;
use corelane_proto::{Relation, Rivals};
use corelane_scheduler::Obstacle;

use super::recent::{Deletions, Record};
use crate::common::call::{CallId, micros, namespace_of};

/// A call's times are rounded, so two things that one event did may seem this far apart.
pub(super) const SLACK: Duration = Duration::from_micros(20);

pub(super) struct Contention<'a> {
    call: &'a Record,
    deletions: Arc<Deletions>,
    /// Its time in this node's queue.
    wait: Range<Duration>,
    pauses: Option<(Duration, Duration)>,
    /// Those that were counted before they ended.
    unended: HashSet<CallId>,
    groups: HashMap<(Relation, Arc<str>), Group>,
}

#[derive(Default)]
struct Group {
    calls: u32,
    run: Duration,
    expected: Duration,
    estimates: u32,
}

impl<'a> Contention<'a> {
    pub(super) fn new(call: &'a Record, deletions: Arc<Deletions>) -> Self {
        let rare = call.rare();
        let waited = rare.forwarded.map_or(call.timings().queue, |it| it.after);
        Self {
            call,
            deletions,
            wait: call.arrival() + rare.from_peer.unwrap_or_default()..call.arrival() + waited,
            pauses: rare.pauses,
            unended: HashSet::new(),
            groups: HashMap::new(),
        }
    }

    /// These come first.
    pub(super) fn add_unended(&mut self, other: &Record) {
        self.add(other);
        self.unended.insert(other.id);
    }

    pub(super) fn add(&mut self, other: &Record) {
        if other.end() < self.wait.start || other.id == self.call.id {
            return;
        }
        let relations = [self.during_wait(other), self.during_run(other)];
        for relation in relations.into_iter().flatten() {
            if self.unended.contains(&other.id) {
                return;
            }
            let name = (!self.deletions.hide(other)).then(|| other.function.clone());
            let key = (relation, name.unwrap_or_default());
            let group = self.groups.entry(key).or_default();
            group.calls += 1;
            group.run += other.timings().run;
            group.expected += other.expected().unwrap_or_default();
            group.estimates += u32::from(other.expected().is_some());
        }
    }

    pub(super) fn finish(self) -> Vec<Rivals> {
        let on_the_wire = |((relation, function), group): ((Relation, Arc<str>), Group)| Rivals {
            relation: relation.into(),
            function: function.to_string(),
            hidden: false,
            calls: group.calls,
            run_micros: micros(group.run),
            expected_micros: group.expected.checked_div(group.estimates).map(micros),
        };
        self.groups.into_iter().map(on_the_wire).collect()
    }

    fn during_wait(&self, other: &Record) -> Option<Relation> {
        let (call, start) = (self.call, start_of(other));
        let was_there = start + SLACK < self.wait.end || start < self.wait.start;
        if !was_there || !self.was_in_the_way(other) {
            return None;
        }
        let is_earlier = other.arrival() <= call.arrival();
        let goes_by_arrival = call.strategy?.order() == Order::Arrival
            // The estimates of like calls drift, which is not why one of them came first.
            || (is_earlier && other.function == call.function);
        let ranks_lower = other.strategy == call.strategy && other.priority() < call.priority();
        Some(if start < self.wait.start {
            Relation::AlreadyBegun
        } else if ranks_lower && !goes_by_arrival {
            Relation::RankedAhead
        } else if is_earlier {
            Relation::ArrivedEarlier
        } else {
            Relation::Passed
        })
    }

    /// A call that lacks only a sandbox of its function does not wait for other functions.
    fn was_in_the_way(&self, other: &Record) -> bool {
        let (own, theirs) = (&*self.call.function, &*other.function);
        let holds = |obstacle: &Obstacle| match obstacle {
            Obstacle::Cores | Obstacle::Memory | Obstacle::BehindMemory | Obstacle::Headroom => {
                true
            }
            Obstacle::TenantCores | Obstacle::TenantMemory => {
                namespace_of(own) == namespace_of(theirs)
            }
            Obstacle::MaxSandboxes | Obstacle::BusySandboxes | Obstacle::BackOff => own == theirs,
            Obstacle::Image | Obstacle::Start | Obstacle::Eviction => false,
        };
        self.call.obstacles.iter().flatten().any(holds)
    }

    fn during_run(&self, other: &Record) -> Option<Relation> {
        let start = start_of(other);
        match self.pauses {
            Some((first, last)) => {
                (first <= start + SLACK && start + SLACK < last).then_some(Relation::DuringPauses)
            }
            None => {
                let overlaps = start < self.call.end() && other.end() > start_of(self.call);
                (self.call.shared_cores > 0 && overlaps).then_some(Relation::SharedCores)
            }
        }
    }
}

/// When a call that ran got its core, be it for a cold start.
pub(super) fn start_of(call: &Record) -> Duration {
    let timings = call.timings();
    (call.end()).saturating_sub(timings.total() - timings.queue)
}
