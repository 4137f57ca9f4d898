//! Works out from the records, when somebody asks, what one call went through.

use std::{ops::Range, sync::Arc, time::Duration};

use corelane_model::{Order, Revision, Strategy};
use corelane_proto::{Explanation, Output, Stage, Waiting};

use super::{
    causes::on_the_wire,
    contention::{self, Contention, start_of},
    function_log,
    history::History,
    observer::Observer,
    recent::{Category, Record},
};
use crate::common::call::{CallId, micros};

const MOST_LINES: usize = 15;
const MOST_LINE_BYTES: usize = 512;
/// A server may print its error after it has answered. In a concurrent sandbox we allow it the first
/// of these times, and up to the second while no other call runs.
const AFTER_REPLY: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

/// A call that this node knows.
pub(crate) struct FoundCall {
    observer: Observer,
    record: Record,
    stage: Stage,
    /// The calls that had begun but not ended, which the observer does not have yet.
    begun: Vec<(Record, Stage)>,
}

/// What a function may have printed, and no reader may see.
pub(crate) struct Secrets {
    pub(crate) revisions: Vec<Arc<Revision>>,
    pub(crate) tokens: Vec<String>,
}

impl FoundCall {
    /// It looks at the ended calls last, so that it misses none that ends meanwhile. Nobody has
    /// been told the id of one that still waits.
    pub(crate) async fn look_up(
        observer: &Observer,
        id: CallId,
        begun: Vec<(Record, Stage)>,
    ) -> Option<Self> {
        let recent = observer.recent();
        let mut found = recent.relayed(id).map(|record| (record, Stage::Running));
        found = found.or_else(|| begun.iter().find(|(it, _)| it.id == id).cloned());
        for category in [Category::Others, Category::Runs] {
            let reading = recent.read(category, |record| {
                if record.id == id {
                    found = Some((record.clone(), Stage::Ended));
                }
            });
            reading.await;
        }
        let (record, stage) = found.filter(|(record, _)| !recent.deletions().hide(record))?;
        Some(Self {
            observer: observer.clone(),
            record,
            stage,
            begun,
        })
    }

    pub(crate) fn function(&self) -> &str {
        &self.record.function
    }

    /// The calls that it competed with are by function, and of every namespace. Deleted functions have no name.
    pub(crate) async fn explain(&self, waiting: Option<Waiting>) -> Explanation {
        let (call, rare) = (&self.record, self.record.rare());
        let mut contention = Contention::new(call, self.observer.recent().deletions());
        self.begun
            .iter()
            .for_each(|(it, _)| contention.add_unended(it));
        self.observer
            .recent()
            .read(Category::Runs, |it| contention.add(it))
            .await;
        let (error, error_message) = rare.error.unzip();
        let has_cost = matches!(
            call.strategy.map(Strategy::order),
            Some(Order::ExpectedTime | Order::RecentWork)
        );
        let obstacles = call.obstacles.into_iter().flatten();
        let end = match self.stage {
            Stage::Ended => call.end(),
            _ => self.observer.now(),
        };
        let mut explanation = Explanation {
            function: call.function.to_string(),
            route: call.route.to_string(),
            arrival_unix_micros: call.arrival_unix_micros(self.observer.epoch()),
            stage: self.stage.into(),
            timings: Some(call.timings().into()),
            total_micros: micros(end.saturating_sub(call.arrival())),
            ran_here: call.ran_here,
            cpu_micros: call.cpu().map(micros),
            core: call.core(),
            shared_cores: call.shared_cores.into(),
            status: call.status.map(|status| status.as_u16().into()),
            error: error.map(|it| it.to_string()).unwrap_or_default(),
            error_message: error_message.unwrap_or_default().into(),
            strategy: call.strategy.map(|it| it.to_string()).unwrap_or_default(),
            expected_micros: call.expected().map(micros),
            cost_micros: has_cost.then(|| micros(call.priority())),
            obstacles: obstacles.map(|it| on_the_wire(it).into()).collect(),
            rivals: contention.finish(),
            rivals_incomplete: self.observer.recent().horizon(Category::Runs) > call.arrival(),
            moved_after_micros: rare.forwarded.as_ref().map_or(0, |it| micros(it.after)),
            moved_to: rare.forwarded.map(|it| it.peer).unwrap_or_default(),
            from_peer_after_micros: rare.from_peer.map(micros),
            lacked_sandbox: call.lacked_sandbox,
            waiting,
            ..Explanation::default()
        };
        if let Some(sandbox) = rare.sandbox.filter(|_| call.timings().cold_start.is_some()) {
            self.explain_cold_start(call, &sandbox, &mut explanation);
        }
        explanation
    }

    fn explain_cold_start(&self, call: &Record, sandbox: &History, told: &mut Explanation) {
        let start = start_of(call);
        told.previous_sandbox = sandbox.previous.as_ref().map(|it| it.describe(start));
        let wait = sandbox.end.launched.saturating_sub(start);
        // A start that a sandbox's going merely allowed, as under `maxSandboxes`, did not wait.
        let Some(gone) = sandbox
            .made_room
            .as_ref()
            .filter(|_| wait > contention::SLACK)
        else {
            return;
        };
        let mut end = gone.describe(start);
        if (self.observer.recent().deletions()).is_deleted_since(&end.function, gone.launched) {
            end.function.clear();
        }
        (told.eviction_micros, told.made_room) = (micros(wait), Some(end));
    }

    /// The last lines of a call that failed in a sandbox here. Only readers of its logs may see them.
    /// `secrets` is asked afterwards, so that it knows every one that they may hold.
    pub(crate) async fn output(&self, secrets: impl FnOnce() -> Option<Secrets>) -> Option<Output> {
        let rare = self.record.rare();
        let sandbox = rare.sandbox.filter(|_| rare.has_failed)?;
        let span = self.span().await;
        let (lines, is_mixed) = sandbox.log().last_lines(self.record.id, span, MOST_LINES);
        let Secrets { revisions, tokens } = secrets()?;
        let mask = |line| {
            let masks = revisions.iter();
            let mut line: String = masks.fold(line, |line, it| it.mask_also(&line, &tokens));
            line.truncate(line.floor_char_boundary(MOST_LINE_BYTES));
            line
        };
        Some(Output {
            lines: lines.into_iter().map(mask).collect(),
            is_mixed,
            is_withheld: false,
        })
    }

    /// When a concurrent sandbox may have printed for the call.
    async fn span(&self) -> Range<u64> {
        let call = &self.record;
        let [least, mut end] = AFTER_REPLY.map(|it| call.end() + it);
        let mut see = |other: &Record| {
            if other.function == call.function && other.end() > call.end() {
                end = end.min(start_of(other).max(least));
            }
        };
        self.begun.iter().for_each(|(it, _)| see(it));
        self.observer.recent().read(Category::Runs, see).await;
        let timings = call.timings();
        let began = call.end().saturating_sub(timings.run + timings.paused);
        let [from, to] = [began, end].map(|it| function_log::stamp(self.observer.epoch() + it));
        from..to
    }
}
