//! Every call that has no answer yet.

use std::collections::BTreeMap;
use std::ops::Index;

use slotmap::{SecondaryMap, SlotMap};

use crate::adaptive::backlog::Backlog;
use crate::adaptive::profile::Kind;
use crate::adaptive::turns::AccountId;
use crate::list::{Links, List};
use crate::strategy::Outlook;
use crate::{CallId, FunctionId, Nanos, Request, SandboxId, Strategy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Queued, and competing for a lane.
    Ranked,
    /// Queued, but out of the way until its function's image is there.
    Parked,
    /// Its turn has come, and it takes the first sandbox of its function to start or free up.
    Cold,
    Running(SandboxId),
}

impl Stage {
    pub(crate) fn is_queued(self) -> bool {
        matches!(self, Self::Ranked | Self::Parked)
    }

    /// Which of its function's lists holds the call.
    fn line(self) -> Option<usize> {
        match self {
            Self::Ranked => Some(0),
            Self::Parked => Some(1),
            Self::Cold => Some(2),
            Self::Running(_) => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) function: FunctionId,
    pub(crate) stage: Stage,
    /// When it was queued, went cold or began to run.
    pub(crate) since: Nanos,
    pub(crate) bytes: u64,
    pub(crate) kind: Kind,
    /// Where in its function's profile it is in line, under `Adaptive`.
    pub(crate) class: usize,
    outlook: Outlook,
    rank: Rank,
}

impl Call {
    pub(crate) fn arrival(&self) -> Nanos {
        self.outlook.arrival
    }

    pub(crate) fn serial(&self) -> u64 {
        self.rank.1
    }
}

/// A priority, then a serial number, so that ties go to the earlier arrival.
type Rank = (u64, u64);

#[derive(Debug, Default)]
pub(crate) struct Queue {
    calls: SlotMap<CallId, Call>,
    arrivals: u64,
    strategy: Strategy,
    /// The order under every strategy but `Adaptive`, which has the backlog.
    ranked: BTreeMap<Rank, CallId>,
    pub(crate) backlog: Backlog,
    /// The queued calls, oldest first.
    queued: List<CallId>,
    queued_links: Links<CallId>,
    queued_bytes: u128,
    lines: SecondaryMap<FunctionId, [List<CallId>; 3]>,
    line_links: Links<CallId>,
}

impl Queue {
    pub(crate) fn add_function(&mut self, function: FunctionId, account: AccountId) {
        self.lines.insert(function, Default::default());
        self.backlog.add_function(function, account);
    }

    /// An id for a call that is refused on arrival.
    pub(crate) fn spend_id(&mut self) -> CallId {
        let stage = Stage::Running(SandboxId::default());
        let id = self.insert(
            FunctionId::default(),
            stage,
            &Request::default(),
            Outlook::default(),
        );
        self.remove(id);
        id
    }

    pub(crate) fn insert(
        &mut self,
        function: FunctionId,
        stage: Stage,
        request: &Request,
        outlook: Outlook,
    ) -> CallId {
        self.arrivals += 1;
        let id = self.calls.insert(Call {
            function,
            stage,
            since: outlook.arrival,
            bytes: request.queued_bytes,
            kind: Kind::of(request),
            class: 0,
            outlook,
            rank: (self.strategy.priority(&outlook), self.arrivals),
        });
        self.join_line(id);
        if stage.is_queued() {
            self.enqueue(id);
        }
        id
    }

    pub(crate) fn remove(&mut self, id: CallId) {
        self.leave_line(id);
        if self.calls[id].stage.is_queued() {
            self.dequeue(id);
        }
        self.calls.remove(id);
    }

    /// Moves a call to another stage, and perhaps to another revision.
    pub(crate) fn shift(&mut self, now: Nanos, id: CallId, function: FunctionId, stage: Stage) {
        self.leave_line(id);
        let call = &mut self.calls[id];
        let change = (call.stage.is_queued(), stage.is_queued());
        (call.function, call.stage) = (function, stage);
        if change != (true, true) {
            call.since = now;
        }
        match change {
            (true, false) => self.dequeue(id),
            (false, true) => self.enqueue(id),
            _ => {}
        }
        self.join_line(id);
    }

    pub(crate) fn rerank(&mut self, strategy: Strategy) {
        let queued: Vec<_> = self.queued.iter(&self.queued_links).collect();
        queued.iter().for_each(|&id| self.leave_line(id));
        self.strategy = strategy;
        for call in self.calls.values_mut() {
            call.rank.0 = strategy.priority(&call.outlook);
        }
        queued.iter().for_each(|&id| self.join_line(id));
    }

    /// Hands what is known of one revision's calls on to the next.
    pub(crate) fn inherit(&mut self, old: FunctionId, new: FunctionId) {
        let ranked = |function| self.lines[function][0].iter(&self.line_links);
        let calls: Vec<_> = ranked(old).chain(ranked(new)).collect();
        calls.iter().for_each(|&id| self.leave_line(id));
        self.backlog.inherit(old, new);
        calls.iter().for_each(|&id| self.join_line(id));
    }

    pub(crate) fn get(&self, id: CallId) -> Option<&Call> {
        self.calls.get(id)
    }

    pub(crate) fn running(&self) -> SecondaryMap<SandboxId, CallId> {
        let running = |(id, call): (CallId, &Call)| match call.stage {
            Stage::Running(sandbox) => Some((sandbox, id)),
            _ => None,
        };
        self.calls.iter().filter_map(running).collect()
    }

    /// The call whose turn it is.
    pub(crate) fn next(&self) -> Option<CallId> {
        self.ranked.first_key_value().map(|(_, &id)| id)
    }

    /// The call that has been queued the longest.
    pub(crate) fn oldest(&self) -> Option<CallId> {
        self.queued.front()
    }

    pub(crate) fn queued_calls(&self) -> usize {
        self.queued.len()
    }

    pub(crate) fn queued_bytes(&self) -> u128 {
        self.queued_bytes
    }

    /// The first of a function's calls to have reached a stage short of running.
    pub(crate) fn first(&self, function: FunctionId, stage: Stage) -> Option<CallId> {
        self.lines[function][stage.line()?].front()
    }

    pub(crate) fn count(&self, function: FunctionId, stage: Stage) -> usize {
        let lines = &self.lines[function];
        stage.line().map_or(0, |line| lines[line].len())
    }

    fn enqueue(&mut self, id: CallId) {
        self.queued.push_back(&mut self.queued_links, id);
        self.queued_bytes += u128::from(self.calls[id].bytes);
    }

    fn dequeue(&mut self, id: CallId) {
        self.queued.remove(&mut self.queued_links, id);
        self.queued_bytes -= u128::from(self.calls[id].bytes);
    }

    fn join_line(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        if let Some(line) = call.stage.line() {
            self.lines[call.function][line].push_back(&mut self.line_links, id);
        }
        if self.strategy == Strategy::Adaptive && call.stage.is_queued() {
            self.backlog.join(id, call);
        } else if call.stage == Stage::Ranked {
            self.ranked.insert(call.rank, id);
        }
    }

    fn leave_line(&mut self, id: CallId) {
        let call = &self.calls[id];
        if let Some(line) = call.stage.line() {
            self.lines[call.function][line].remove(&mut self.line_links, id);
        }
        if self.strategy == Strategy::Adaptive && call.stage.is_queued() {
            self.backlog.leave(id, call);
        } else if call.stage == Stage::Ranked {
            self.ranked.remove(&call.rank);
        }
    }
}

impl Index<CallId> for Queue {
    type Output = Call;

    fn index(&self, id: CallId) -> &Call {
        &self.calls[id]
    }
}
