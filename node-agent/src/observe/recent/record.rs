//! A call's timeline, packed small enough to keep by the ten thousand.

use std::{
    num::NonZeroU16,
    sync::Arc,
    time::{Duration, SystemTime},
};

use corelane_model::{Reason, Strategy};
use corelane_proto::CallRecord;
use corelane_scheduler::Obstacle;
use http::StatusCode;
use tokio::time::Instant;

use crate::{
    common::call::{CallId, Timings, micros},
    observe::{
        history::History,
        timeline::{Forwarded, Timeline},
    },
};

const KEPT_MESSAGE_BYTES: usize = 384;

/// Its points in time are on the scheduler's clock.
#[derive(Clone)]
pub(crate) struct Record {
    pub(in crate::observe) id: CallId,
    pub(in crate::observe) function: Arc<str>,
    pub(in crate::observe) route: Arc<str>,
    arrival_micros: u64,
    end_micros: u64,
    priority_micros: u64,
    memory: u64,
    queue: Span,
    cold_start: Span,
    run: Span,
    paused: Span,
    cpu: Span,
    expected: Span,
    payload_bytes: u32,
    /// One more than its number.
    core: Option<NonZeroU16>,
    pub(in crate::observe) shared_cores: u16,
    pub(in crate::observe) status: Option<StatusCode>,
    pub(in crate::observe) strategy: Option<Strategy>,
    pub(in crate::observe) obstacles: [Option<Obstacle>; 3],
    pub(in crate::observe) lacked_sandbox: bool,
    pub(in crate::observe) ran_here: bool,
    rare: Option<Box<Rare>>,
}

/// What most calls have none of.
#[derive(Clone, Default)]
pub(in crate::observe) struct Rare {
    /// Its reason and its message.
    pub(in crate::observe) error: Option<(Reason, Box<str>)>,
    pub(in crate::observe) forwarded: Option<Forwarded>,
    pub(in crate::observe) from_peer: Option<Duration>,
    pub(in crate::observe) pauses: Option<(Duration, Duration)>,
    /// If the call was cold, or failed.
    pub(in crate::observe) sandbox: Option<Arc<History>>,
    pub(in crate::observe) has_failed: bool,
}

/// Microseconds, exact up to 16 s and to seven digits beyond. Below zero stands for none.
#[derive(Clone, Copy)]
struct Span(f32);

impl Span {
    fn new(time: impl Into<Option<Duration>>) -> Self {
        Self(time.into().map_or(-1.0, |time| micros(time) as f32))
    }

    fn get(self) -> Option<Duration> {
        (self.0 >= 0.0).then(|| Duration::from_micros(self.0 as u64))
    }
}

impl Record {
    /// It lacks its route.
    pub(crate) fn new(timeline: &Timeline, origin: Instant) -> Self {
        let (timings, run) = (timeline.timings, timeline.run);
        let prospect = timeline.prospect.unwrap_or_default();
        let shared_cores = run.and_then(|it| it.shared_cores).unwrap_or_default();
        Self {
            id: timeline.id,
            function: timeline.function.clone(),
            route: Arc::default(),
            arrival_micros: micros(timeline.arrival - origin),
            end_micros: micros(timeline.end - origin),
            priority_micros: micros(prospect.priority),
            memory: run.map_or(0, |it| it.memory),
            queue: Span::new(timings.queue),
            cold_start: Span::new(timings.cold_start),
            run: Span::new(timings.run),
            paused: Span::new(timings.paused),
            cpu: Span::new(run.and_then(|it| it.cpu)),
            expected: Span::new(prospect.expected),
            payload_bytes: timeline.payload_bytes.try_into().unwrap_or(u32::MAX),
            core: run.and_then(|it| NonZeroU16::new((it.core? + 1).try_into().ok()?)),
            shared_cores: shared_cores.try_into().unwrap_or(u16::MAX),
            status: timeline.status,
            strategy: timeline.prospect.map(|it| it.strategy),
            obstacles: prospect.obstacles,
            lacked_sandbox: prospect.lacks_sandbox,
            ran_here: run.is_some(),
            rare: Rare::of(timeline),
        }
    }

    pub(in crate::observe) fn arrival(&self) -> Duration {
        Duration::from_micros(self.arrival_micros)
    }

    pub(in crate::observe) fn end(&self) -> Duration {
        Duration::from_micros(self.end_micros)
    }

    pub(in crate::observe) fn priority(&self) -> Duration {
        Duration::from_micros(self.priority_micros)
    }

    pub(in crate::observe) fn expected(&self) -> Option<Duration> {
        self.expected.get()
    }

    pub(in crate::observe) fn core(&self) -> Option<u32> {
        self.core.map(|it| u32::from(it.get()) - 1)
    }

    pub(in crate::observe) fn cpu(&self) -> Option<Duration> {
        self.cpu.get()
    }

    pub(in crate::observe) fn timings(&self) -> Timings {
        Timings {
            queue: self.queue.get().unwrap_or_default(),
            cold_start: self.cold_start.get(),
            run: self.run.get().unwrap_or_default(),
            paused: self.paused.get().unwrap_or_default(),
        }
    }

    pub(in crate::observe) fn rare(&self) -> Rare {
        self.rare.as_deref().cloned().unwrap_or_default()
    }

    /// `epoch` is the time of day at the clock's zero.
    pub(in crate::observe) fn arrival_unix_micros(&self, epoch: SystemTime) -> u64 {
        let since = (epoch + self.arrival()).duration_since(SystemTime::UNIX_EPOCH);
        micros(since.unwrap_or_default())
    }

    pub(in crate::observe) fn export(&self, epoch: SystemTime) -> CallRecord {
        CallRecord {
            function: self.function.to_string(),
            arrival_unix_micros: self.arrival_unix_micros(epoch),
            timings: Some(self.timings().into()),
            cpu_micros: self.cpu().map(micros),
            route: self.route.to_string(),
            payload_bytes: self.payload_bytes.into(),
            memory_bytes: self.memory,
            shared_cores: self.shared_cores.into(),
        }
    }
}

impl Rare {
    fn of(timeline: &Timeline) -> Option<Box<Self>> {
        let error = timeline.error.as_ref().map(|error| {
            let message = error.to_string();
            let kept = &message[..message.floor_char_boundary(KEPT_MESSAGE_BYTES)];
            (error.reason(), kept.into())
        });
        let (forwarded, from_peer) = (timeline.forwarded.clone(), timeline.from_peer);
        let pauses = timeline.run.and_then(|it| it.pauses);
        let has_failed = timeline.has_failed();
        let needs_sandbox = has_failed || timeline.timings.cold_start.is_some();
        let has_any =
            needs_sandbox || forwarded.is_some() || from_peer.is_some() || pauses.is_some();
        has_any.then(|| {
            Box::new(Self {
                error,
                forwarded,
                from_peer,
                pauses,
                sandbox: timeline.sandbox.clone().filter(|_| needs_sandbox),
                has_failed,
            })
        })
    }
}
