//! The calls that have begun, told as if they ended now.

use std::{sync::Arc, time::Duration};

use corelane_proto::Stage;
use corelane_scheduler::{Placement, Prospect, SandboxId};
use tokio::time::Instant;

use super::state::State;
use crate::{
    common::call::{CallId, Timings},
    observe::{Observer, Record, Run, Timeline},
};

/// Who a call is, and how things stood when it came to the queue.
pub(super) struct Badge {
    pub(super) id: CallId,
    pub(super) arrival: Instant,
    pub(super) from_peer: Option<Duration>,
    pub(super) prospect: Prospect,
}

/// A call that has a sandbox.
pub(super) struct Begun {
    pub(super) badge: Badge,
    pub(super) function: Arc<str>,
    pub(super) sandbox: SandboxId,
    pub(super) clock: Clock,
}

/// Times a call from the moment that it has a sandbox.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub(super) queue: Duration,
    pub(super) cold_start: Option<Duration>,
    /// On the scheduler's clock.
    pub(super) began: Duration,
    /// How long the sandbox had been frozen by then.
    pub(super) paused_before: Duration,
}

impl Clock {
    /// `paused` is how long the sandbox has been frozen by `now`.
    pub(super) fn timings(&self, now: Duration, paused: Duration) -> Timings {
        let paused = paused.saturating_sub(self.paused_before);
        Timings {
            queue: self.queue,
            cold_start: self.cold_start,
            run: now.saturating_sub(self.began + paused),
            paused,
        }
    }
}

impl Badge {
    fn timeline(&self, function: &Arc<str>, now: Instant) -> Timeline {
        let mut timeline = Timeline::new(self.id, self.arrival);
        (timeline.function, timeline.end) = (function.clone(), now);
        (timeline.from_peer, timeline.prospect) = (self.from_peer, Some(self.prospect));
        timeline
    }
}

impl State {
    pub(super) fn begun_records(&self, origin: Instant) -> Vec<(Record, Stage)> {
        let now = origin.elapsed();
        let record = |call: &Begun| {
            let slot = self.sandboxes.get(call.sandbox)?;
            let meter = slot.instance.as_ref()?.meter.lock();
            let mut timeline = call.badge.timeline(&call.function, origin + now);
            timeline.timings = call.clock.timings(now, meter.paused(now));
            timeline.sandbox = Some(slot.history.clone());
            timeline.run = Some(Run {
                core: slot.placement.and_then(|it| self.cpus.core(it)),
                shared_cores: (slot.placement == Some(Placement::Shared))
                    .then(|| self.cpus.count()),
                pauses: meter.pauses(call.clock.began, now),
                ..Run::default()
            });
            let stage = slot.placement.map_or(Stage::Paused, |_| Stage::Running);
            Some((Record::new(&timeline, origin), stage))
        };
        self.begun.values().filter_map(record).collect()
    }

    /// For a call that gives its sandbox back.
    pub(super) fn end_turn(&mut self, call: corelane_scheduler::CallId) {
        self.tally.ended += 1;
        self.begun.remove(call);
    }

    pub(super) fn name(&self, observer: &Observer, timeline: &mut Timeline, function: &str) {
        let served = self.functions.get_key_value(function);
        timeline.name(function, served.map(|(key, _)| key));
        timeline.series = served.and_then(|(key, function)| {
            function.series.get_or_init(|| observer.series(key)).clone()
        });
    }
}
