//! What a sandbox's start waited for and followed, and what ended it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use corelane_model::{Protocol, Revision};
use corelane_proto::{EndCause, SandboxEnd, Waiting};
use corelane_sandbox::Exit;
use corelane_scheduler::{RevisionId, StopCause, Usage};
use parking_lot::Mutex;
use slotmap::SecondaryMap;

use super::{function_log::RevisionLog, workload::Workload};
use crate::common::{
    call::micros,
    error::{CallError, Termination},
};

/// One sandbox's. The records of its calls may keep it long after the sandbox has gone.
pub(crate) struct History {
    log: Arc<RevisionLog>,
    workload: Arc<Mutex<Workload>>,
    /// The sandbox that had to go before this one could start.
    pub(super) made_room: Option<Arc<End>>,
    /// The sandbox of its revision that it replaced.
    pub(super) previous: Option<Arc<End>>,
    pub(super) end: Arc<End>,
}

/// The evidence comes from several tasks in any order, so it is weighed only when somebody asks.
#[derive(Default)]
pub(super) struct End {
    function: Arc<str>,
    /// On the scheduler's clock, as are the other times.
    pub(super) launched: Duration,
    stop: OnceLock<Stop>,
    failure: OnceLock<String>,
    exit: OnceLock<Exit>,
}

#[derive(Clone, Copy, Default)]
struct Stop {
    time: Duration,
    /// If the scheduler chose to.
    cause: Option<StopCause>,
    is_spoiled: bool,
}

/// Links each new sandbox to those that went before it.
#[derive(Default)]
pub(crate) struct Histories {
    revisions: SecondaryMap<RevisionId, PerRevision>,
    /// The sandbox that went last, and when.
    gone: Option<(Duration, Arc<End>)>,
}

#[derive(Default)]
struct PerRevision {
    /// Each start takes one, so there are never more than it has had at once.
    unreplaced: Vec<Arc<End>>,
    workload: Arc<Mutex<Workload>>,
}

impl History {
    pub(crate) fn log(&self) -> &Arc<RevisionLog> {
        &self.log
    }

    /// Only for a call that ran long enough to have its wait for a core measured.
    pub(crate) fn note_run(&self, run: Duration, usage: Usage) {
        self.workload.lock().add(run, usage);
    }

    pub(crate) fn note_stop(&self, time: Duration, cause: Option<StopCause>, is_spoiled: bool) {
        let _ = self.end.stop.set(Stop {
            time,
            cause,
            is_spoiled,
        });
    }

    /// For the error of a call that cost it its life.
    pub(crate) fn note_failure(&self, error: &CallError) {
        self.end.failure.get_or_init(|| error.to_string());
    }

    /// For an exit that we did not bring about.
    pub(crate) fn note_exit(&self, exit: Exit) {
        let _ = self.end.exit.set(exit);
    }
}

impl Histories {
    pub(crate) fn begin(
        &mut self,
        now: Duration,
        function: RevisionId,
        key: &Arc<str>,
        log: Arc<RevisionLog>,
    ) -> Arc<History> {
        let revision = self.revisions.entry(function).map(|it| it.or_default());
        let (previous, workload) = revision
            .map(|it| (it.unreplaced.pop(), it.workload.clone()))
            .unwrap_or_default();
        let just_gone = self.gone.as_ref().filter(|(time, _)| *time == now);
        Arc::new(History {
            log,
            workload,
            made_room: just_gone.map(|(_, end)| end.clone()),
            previous,
            end: Arc::new(End {
                function: key.clone(),
                launched: now,
                ..End::default()
            }),
        })
    }

    /// For a sandbox that could have served more calls, had it stayed.
    pub(crate) fn note_lost(&mut self, function: RevisionId, history: &History) {
        if let Some(revision) = self.revisions.get_mut(function) {
            revision.unreplaced.push(history.end.clone());
        }
    }

    pub(crate) fn note_gone(&mut self, now: Duration, history: &History) {
        self.gone = Some((now, history.end.clone()));
    }

    /// `None` unless the revision's latest calls only waited.
    pub(crate) fn waiting(&self, id: RevisionId, revision: &Revision) -> Option<Waiting> {
        Some(Waiting {
            cpu_share: self.revisions.get(id)?.workload.lock().waiting_share()?,
            may_share: match revision.protocol {
                Protocol::Http | Protocol::OpenWhisk(_) => true,
                Protocol::Lambda => false,
            },
        })
    }
}

impl End {
    /// As seen by a call that began to wait at `time`.
    pub(super) fn describe(&self, time: Duration) -> SandboxEnd {
        let stop = self.stop.get().copied().unwrap_or_default();
        let (cause, detail) = match (stop.cause, self.failure.get(), self.exit.get()) {
            (Some(StopCause::PoolFull), ..) => (EndCause::PoolFull, None),
            (Some(StopCause::TenantFull), ..) => (EndCause::NamespaceFull, None),
            (Some(StopCause::IdleTimeout), ..) => (EndCause::IdleTimeout, None),
            (None, Some(failure), _) => (EndCause::CallFailed, Some(failure.clone())),
            (None, None, Some(exit)) if exit.out_of_memory => (EndCause::OutOfMemory, None),
            (None, None, Some(exit)) => {
                (EndCause::Exited, Some(Termination(exit.code).to_string()))
            }
            (None, None, None) if stop.is_spoiled => (EndCause::Unfit, None),
            (None, None, None) => (EndCause::Unspecified, None),
        };
        SandboxEnd {
            function: self.function.to_string(),
            cause: cause.into(),
            detail: detail.unwrap_or_default(),
            earlier_micros: micros(time.saturating_sub(stop.time)),
        }
    }
}
