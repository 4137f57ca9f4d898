//! Each revision's calls by stage, and the other books that follow a call from stage to stage.

use corelane_model::Strategy;

use super::{Queue, Stage};
use crate::{CallId, RevisionId};

impl Queue {
    pub(crate) fn rerank(&mut self, strategy: Strategy) {
        let lists = [&self.overdue, &self.timely].into_iter();
        let queued: Vec<_> = lists.flat_map(|it| it.iter(&self.queued_links)).collect();
        queued.iter().for_each(|&id| self.leave_line(id));
        self.strategy = strategy;
        for call in self.calls.values_mut() {
            call.rank.0 = crate::strategy::priority(strategy, &call.outlook);
        }
        queued.iter().for_each(|&id| self.join_line(id));
    }

    /// Hands what is known of one revision's calls on to the next.
    pub(crate) fn inherit(&mut self, old: RevisionId, new: RevisionId) {
        let ranked = |revision| self.lines[revision][0].iter(&self.line_links);
        let calls: Vec<_> = ranked(old).chain(ranked(new)).collect();
        calls.iter().for_each(|&id| self.leave_line(id));
        self.backlog.inherit(old, new);
        calls.iter().for_each(|&id| self.join_line(id));
    }

    /// The first of a revision's calls to have reached a stage short of running.
    pub(crate) fn first(&self, revision: RevisionId, stage: Stage) -> Option<CallId> {
        self.lines[revision][stage.line()?].front()
    }

    pub(crate) fn newest_first(
        &self,
        revision: RevisionId,
        stage: Stage,
    ) -> impl Iterator<Item = CallId> {
        let line = stage.line().map(|line| &self.lines[revision][line]);
        line.into_iter()
            .flat_map(|it| it.iter_back(&self.line_links))
    }

    pub(crate) fn count(&self, revision: RevisionId, stage: Stage) -> usize {
        let lines = &self.lines[revision];
        stage.line().map_or(0, |line| lines[line].len())
    }

    pub(super) fn join_line(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        self.workload.join(id, call);
        if let Some(line) = call.stage.line() {
            self.lines[call.revision][line].push_back(&mut self.line_links, id);
        }
        if call.stage.is_queued() {
            self.occupancy.join(call);
        }
        if self.strategy == Strategy::Adaptive && call.stage.is_queued() {
            self.backlog.join(id, call);
        } else if call.stage == Stage::Ranked {
            self.ranked.insert(call.rank, id);
        }
    }

    pub(super) fn leave_line(&mut self, id: CallId) {
        let call = &self.calls[id];
        self.workload.leave(id, call);
        if let Some(line) = call.stage.line() {
            self.lines[call.revision][line].remove(&mut self.line_links, id);
        }
        if call.stage.is_queued() {
            self.occupancy.leave(call);
        }
        if self.strategy == Strategy::Adaptive && call.stage.is_queued() {
            self.backlog.leave(id, call);
        } else if call.stage == Stage::Ranked {
            (self.ranked).remove(
                self.occupancy.tenant(call.revision),
                call.revision,
                call.rank,
            );
        }
    }
}
