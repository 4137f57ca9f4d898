//! Decides when a status is worth writing. An idle operator writes nothing.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use corelane_model::backoff;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{
    clock::{Clock, RECONNECT_GRACE, Timer},
    key::{Key, Target},
    messages::{Pinned, Status, Task, Write},
};

const WRITES_AT_ONCE: usize = 4;
/// Counts and messages may change with every call, so they are written at most this often.
const MINOR_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_RETRY_DELAY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Writes {
    entries: HashMap<Target, Entry>,
    /// Targets whose status may have changed.
    queue: VecDeque<Target>,
    running: usize,
}

struct Entry {
    uid: String,
    /// What the API server has.
    written: Status,
    /// When we last tried to write it. Until then, it is an earlier leader's.
    tried_at: Option<Duration>,
    failures: u32,
    is_queued: bool,
    is_running: bool,
}

/// What the API server should have.
#[derive(Default)]
pub(super) struct Draft {
    /// `None` leaves it as it is.
    pub(super) status: Option<Status>,
    /// The types of the conditions that deserve an Event, if they say something new.
    pub(super) notable: Vec<&'static str>,
    pub(super) save: Option<Pinned>,
}

pub(super) enum Finished {
    Saved(Key, Pinned),
    /// Its Function went meanwhile, so what it may have saved must go too.
    Orphaned {
        uid: String,
    },
    Other,
}

impl Writes {
    pub(super) fn add(&mut self, target: Target, uid: String, written: Status) {
        let entry = Entry {
            uid,
            written,
            tried_at: None,
            failures: 0,
            is_queued: false,
            is_running: false,
        };
        self.entries.insert(target, entry);
    }

    /// Returns whether a write to it is under way.
    pub(super) fn remove(&mut self, target: &Target) -> bool {
        (self.entries.remove(target)).is_some_and(|entry| entry.is_running)
    }

    pub(super) fn written(&self) -> impl Iterator<Item = &Status> {
        self.entries.values().map(|entry| &entry.written)
    }

    /// Has the next poll draft its status anew.
    pub(super) fn mark(&mut self, target: Target) {
        if let Some(entry) = self.entries.get_mut(&target)
            && !std::mem::replace(&mut entry.is_queued, true)
        {
            self.queue.push_back(target);
        }
    }

    pub(super) fn poll_task(
        &mut self,
        listed_at: Duration,
        clock: &mut Clock,
        draft: impl Fn(&Target) -> Option<Draft>,
    ) -> Option<Task> {
        while self.running < WRITES_AT_ONCE {
            let target = self.queue.pop_front()?;
            let draft = draft(&target).unwrap_or_default();
            if let Some(entry) = self.entries.get_mut(&target)
                && let Some(write) = entry.plan(target, draft, listed_at, clock)
            {
                self.running += 1;
                return Some(Task::Write(Box::new(write)));
            }
        }
        None
    }

    pub(super) fn finish(&mut self, write: Write, succeeded: bool) -> Finished {
        self.running -= 1;
        let entry = self.entries.get_mut(&write.target);
        let Some(entry) = entry.filter(|entry| entry.uid == write.uid) else {
            return match write.target {
                Target::Function(_) => Finished::Orphaned { uid: write.uid },
                Target::Policy(_) => Finished::Other,
            };
        };
        entry.is_running = false;
        entry.failures = if succeeded { 0 } else { entry.failures + 1 };
        if succeeded {
            entry.written = write.status;
        }
        self.mark(write.target.clone());
        match (write.target, write.save) {
            (Target::Function(key), Some(revision)) if succeeded => Finished::Saved(key, revision),
            _ => Finished::Other,
        }
    }
}

impl Entry {
    /// Sets a timer if the write is not due yet.
    fn plan(
        &mut self,
        target: Target,
        draft: Draft,
        listed_at: Duration,
        clock: &mut Clock,
    ) -> Option<Write> {
        self.is_queued = false;
        let mut status = draft.status.unwrap_or_else(|| self.written.clone());
        let mut changed = date_conditions(&mut status, &self.written, clock.timestamp());
        if self.is_running || (status == self.written && draft.save.is_none()) {
            return None;
        }
        let has_new_subject = draft.save.is_some() || subject(&status) != subject(&self.written);
        let now = clock.now();
        let due = match self.tried_at {
            Some(at) if self.failures > 0 => {
                at + backoff::delay(self.failures, LONGEST_RETRY_DELAY)
            }
            _ if has_new_subject => now,
            // Agents have yet to find us, so we know less than the earlier leader did.
            None => listed_at + RECONNECT_GRACE,
            Some(at) if changed.is_empty() => at + MINOR_INTERVAL,
            Some(_) => now,
        };
        if due > now {
            clock.set_timer(due - now, Timer::Status(target));
            return None;
        }
        (self.is_running, self.tried_at) = (true, Some(now));
        changed.retain(|condition| draft.notable.contains(&&*condition.type_));
        Some(Write {
            target,
            uid: self.uid.clone(),
            save: draft.save,
            status,
            events: changed,
        })
    }
}

/// The generation and revisions that a status is about. The rest depends on agents.
fn subject(status: &Status) -> (Option<i64>, [Option<&String>; 2]) {
    match status {
        Status::Function(it) => (
            it.observed_generation,
            [it.revision.as_ref(), it.latest_revision.as_ref()],
        ),
        Status::Policy(it) => (it.observed_generation, [None; 2]),
    }
}

/// Gives those that say something new.
fn date_conditions(status: &mut Status, former: &Status, now: Timestamp) -> Vec<Condition> {
    let has_new_revision = subject(status).1 != subject(former).1;
    let (conditions, former) = match (status, former) {
        (Status::Function(new), Status::Function(old)) => (&mut new.conditions, &old.conditions),
        (Status::Policy(new), Status::Policy(old)) => (&mut new.conditions, &old.conditions),
        _ => return Vec::new(),
    };
    let mut changed = Vec::new();
    for condition in conditions {
        let same =
            |old: &&Condition| (&old.type_, &old.status) == (&condition.type_, &condition.status);
        let old = former.iter().find(same);
        condition.last_transition_time =
            old.map_or(Time(now), |old| old.last_transition_time.clone());
        if has_new_revision || old.is_none_or(|old| old.reason != condition.reason) {
            changed.push(condition.clone());
        }
    }
    changed
}
