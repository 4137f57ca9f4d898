//! Works out from the records, when somebody asks, what one call went through.

mod rivals;

use std::time::Duration;

use corelane_proto::{self as pb, Explanation, Stage};
use corelane_scheduler::{Obstacle, Strategy};

use self::rivals::Survey;
use super::{
    Node,
    recent::{Record, Shelf},
};
use crate::call::{CallId, micros};

/// A call that this node knows.
pub(crate) struct Found {
    record: Record,
    stage: Stage,
    /// The calls that had begun but not ended, which are on no shelf.
    begun: Vec<(Record, Stage)>,
}

impl Found {
    pub(crate) fn function(&self) -> &str {
        &self.record.function
    }
}

impl Node {
    /// It looks at the shelves last, so that it misses no call that ends meanwhile. Nobody has
    /// been told the id of one that still waits.
    pub(crate) async fn find_call(&self, id: CallId) -> Option<Found> {
        let begun = self.0.state.lock().begun_records(self.0.origin);
        let mut found = (self.0.recent.relayed(id)).map(|record| (record, Stage::Running));
        found = found.or_else(|| begun.iter().find(|(it, _)| it.id == id).cloned());
        for shelf in [Shelf::Others, Shelf::Runs] {
            let reading = self.0.recent.read(shelf, |record| {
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
        let [runs, others] = [Shelf::Runs, Shelf::Others].map(|it| self.0.recent.horizon(it));
        let horizon = runs.max(others).max(self.0.recent.deletions().horizon());
        self.0.origin.elapsed().saturating_sub(horizon)
    }

    /// Its rivals are by function, and of every namespace. Deleted functions have no name.
    pub(crate) async fn explain(&self, found: Found) -> Explanation {
        let (call, rare) = (&found.record, found.record.rare());
        let mut survey = Survey::new(call, self.0.recent.deletions());
        found
            .begun
            .iter()
            .for_each(|(it, _)| survey.add_unended(it));
        self.0.recent.read(Shelf::Runs, |it| survey.add(it)).await;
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
        Explanation {
            function: call.function.to_string(),
            route: call.route.to_string(),
            arrival_unix_micros: call.arrival_unix_micros(self.epoch()),
            stage: found.stage.into(),
            timings: Some(call.timings().into()),
            total_micros: micros(end.saturating_sub(call.arrival())),
            ran_here: call.ran_here,
            cpu_micros: call.cpu().map(micros),
            core: call.core.map(u32::from),
            shared_cores: call.shared_cores.into(),
            status: call.status.map(|status| status.as_u16().into()),
            error: error.into(),
            error_message: error_message.into(),
            strategy: call.strategy.map(|it| it.to_string()).unwrap_or_default(),
            expected_micros: call.expected().map(micros),
            cost_micros: has_cost.then(|| micros(call.priority())),
            obstacles: obstacles.map(|it| on_the_wire(it).into()).collect(),
            rivals: survey.finish(),
            rivals_incomplete: self.0.recent.horizon(Shelf::Runs) > call.arrival(),
            moved_after_micros: rare.moved.as_ref().map_or(0, |it| micros(it.after)),
            moved_to: rare.moved.map(|it| it.peer).unwrap_or_default(),
            from_peer_after_micros: rare.from_peer.map(micros),
        }
    }
}

fn on_the_wire(obstacle: Obstacle) -> pb::Obstacle {
    match obstacle {
        Obstacle::Cores => pb::Obstacle::Cores,
        Obstacle::TenantCores => pb::Obstacle::NamespaceCores,
        Obstacle::BehindMemory => pb::Obstacle::BehindMemory,
        Obstacle::Image => pb::Obstacle::Image,
        Obstacle::Start => pb::Obstacle::Start,
        Obstacle::BackOff => pb::Obstacle::BackOff,
        Obstacle::MaxSandboxes => pb::Obstacle::MaxSandboxes,
        Obstacle::Headroom => pb::Obstacle::Headroom,
        Obstacle::TenantMemory => pb::Obstacle::NamespaceMemory,
        Obstacle::Memory => pb::Obstacle::Memory,
        Obstacle::BusySandboxes => pb::Obstacle::BusySandboxes,
    }
}
