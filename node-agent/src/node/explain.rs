//! Works out from the records, when somebody asks, what one call went through.

mod errors;

mod output;

use std::time::Duration;

use corelane_model::{Protocol, Strategy};
use corelane_proto::{self as pb, Explanation, Stage, Waiting};
use corelane_scheduler::Obstacle;

pub(super) use self::errors::wrong_port;
use super::Node;
use crate::{
    common::call::{CallId, micros},
    observe::{
        contention::{self, Contention, start_of},
        history::History,
        recent::{Category, Record},
    },
};

/// A call that this node knows.
pub(crate) struct Found {
    record: Record,
    stage: Stage,
    /// The calls that had begun but not ended, which are in no ring.
    begun: Vec<(Record, Stage)>,
}

impl Found {
    pub(crate) fn function(&self) -> &str {
        &self.record.function
    }
}

impl Node {
    /// It looks at the ended ones last, so that it misses no call that ends meanwhile. Nobody has
    /// been told the id of one that still waits.
    pub(crate) async fn find_call(&self, id: CallId) -> Option<Found> {
        let begun = self.0.state.lock().begun_records(self.0.origin);
        let mut found = (self.0.recent.relayed(id)).map(|record| (record, Stage::Running));
        found = found.or_else(|| begun.iter().find(|(it, _)| it.id == id).cloned());
        for category in [Category::Others, Category::Runs] {
            let reading = self.0.recent.read(category, |record| {
                if record.id == id {
                    found = Some((record.clone(), Stage::Ended));
                }
            });
            reading.await;
        }
        let found = found.filter(|(record, _)| !self.0.recent.deletions().hide(record));
        found.map(|(record, stage)| Found {
            record,
            stage,
            begun,
        })
    }

    /// How far back it knows every call.
    pub(crate) fn remembered(&self) -> Duration {
        let [runs, others] = [Category::Runs, Category::Others].map(|it| self.0.recent.horizon(it));
        let horizon = runs.max(others).max(self.0.recent.deletions().horizon());
        self.0.origin.elapsed().saturating_sub(horizon)
    }

    /// Its rivals are by function, and of every namespace. Deleted functions have no name.
    pub(crate) async fn explain(&self, found: &Found) -> Explanation {
        let (call, rare) = (&found.record, found.record.rare());
        let mut contention = Contention::new(call, self.0.recent.deletions());
        found
            .begun
            .iter()
            .for_each(|(it, _)| contention.add_unended(it));
        self.0
            .recent
            .read(Category::Runs, |it| contention.add(it))
            .await;
        let (error, error_message) = rare.error.unwrap_or_default();
        let has_cost = matches!(
            call.strategy,
            Some(Strategy::Sept | Strategy::Fc | Strategy::Adaptive)
        );
        let obstacles = call.obstacles.into_iter().flatten();
        let end = match found.stage {
            Stage::Ended => call.end(),
            _ => self.0.origin.elapsed(),
        };
        let mut explanation = Explanation {
            function: call.function.to_string(),
            route: call.route.to_string(),
            arrival_unix_micros: call.arrival_unix_micros(self.epoch()),
            stage: found.stage.into(),
            timings: Some(call.timings().into()),
            total_micros: micros(end.saturating_sub(call.arrival())),
            ran_here: call.ran_here,
            cpu_micros: call.cpu().map(micros),
            core: call.core(),
            shared_cores: call.shared_cores.into(),
            status: call.status.map(|status| status.as_u16().into()),
            error: error.into(),
            error_message: error_message.into(),
            strategy: call.strategy.map(|it| it.to_string()).unwrap_or_default(),
            expected_micros: call.expected().map(micros),
            cost_micros: has_cost.then(|| micros(call.priority())),
            obstacles: obstacles.map(|it| on_the_wire(it).into()).collect(),
            rivals: contention.finish(),
            rivals_incomplete: self.0.recent.horizon(Category::Runs) > call.arrival(),
            moved_after_micros: rare.moved.as_ref().map_or(0, |it| micros(it.after)),
            moved_to: rare.moved.map(|it| it.peer).unwrap_or_default(),
            from_peer_after_micros: rare.from_peer.map(micros),
            lacked_sandbox: call.lacked_sandbox,
            waiting: self.waiting(&call.function),
            ..Explanation::default()
        };
        if let Some(sandbox) = rare.sandbox.filter(|_| call.timings().cold_start.is_some()) {
            self.explain_cold_start(call, &sandbox, &mut explanation);
        }
        explanation
    }

    fn explain_cold_start(&self, call: &Record, sandbox: &History, told: &mut Explanation) {
        let turn = start_of(call);
        told.previous_sandbox = sandbox.previous.as_ref().map(|it| it.describe(turn));
        let wait = sandbox.end.launched.saturating_sub(turn);
        // A start that a sandbox's going merely allowed, as under `maxSandboxes`, did not wait.
        let Some(gone) = sandbox
            .made_room
            .as_ref()
            .filter(|_| wait > contention::SLACK)
        else {
            return;
        };
        let mut end = gone.describe(turn);
        if (self.0.recent.deletions()).is_deleted_since(&end.function, gone.launched) {
            end.function.clear();
        }
        (told.eviction_micros, told.made_room) = (micros(wait), Some(end));
    }

    /// `None` unless the function's latest calls only waited.
    fn waiting(&self, function: &str) -> Option<Waiting> {
        let state = self.0.state.lock();
        let serving = state.functions.get(function)?.serving;
        Some(Waiting {
            cpu_share: state.histories.workload(serving)?.waiting_share()?,
            may_share: !matches!(state.revisions[serving].revision.protocol, Protocol::Lambda),
        })
    }
}

fn on_the_wire(obstacle: Obstacle) -> pb::Obstacle {
    match obstacle {
        Obstacle::Cores => pb::Obstacle::Cores,
        Obstacle::TenantCores => pb::Obstacle::NamespaceCores,
        Obstacle::BehindMemory => pb::Obstacle::BehindMemory,
        Obstacle::Image => pb::Obstacle::Image,
        Obstacle::Start => pb::Obstacle::Start,
        Obstacle::Eviction => pb::Obstacle::Eviction,
        Obstacle::BackOff => pb::Obstacle::BackOff,
        Obstacle::MaxSandboxes => pb::Obstacle::MaxSandboxes,
        Obstacle::Headroom => pb::Obstacle::Headroom,
        Obstacle::TenantMemory => pb::Obstacle::NamespaceMemory,
        Obstacle::Memory => pb::Obstacle::Memory,
        Obstacle::BusySandboxes => pb::Obstacle::BusySandboxes,
    }
}
