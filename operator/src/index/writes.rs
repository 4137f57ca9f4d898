//! Decides when a status is worth writing. An idle operator writes nothing.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Index, RECONNECT_GRACE, Target, Task, Timer, Write, messages::Status};
use crate::backoff;

const WRITES_AT_ONCE: usize = 4;
/// Counts and messages may change with every call, so they are written at most this often.
const MINOR_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_RETRY_DELAY: Duration = Duration::from_mins(1);
const MAX_MESSAGE_BYTES: usize = 4000;
/// Reasons that are steps on the way, and get no Event.
const ROUTINE: [&str; 4] = ["Starting", "Applying", "NoOverlap", "NoNodes"];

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
    queued: bool,
    running: bool,
}

/// The status, reason and message of a condition.
pub(super) struct Verdict(bool, String, String);

impl Writes {
    pub(super) fn add(&mut self, target: Target, uid: &str, written: Status) {
        let entry = Entry {
            uid: uid.into(),
            written,
            tried_at: None,
            failures: 0,
            queued: false,
            running: false,
        };
        self.entries.insert(target, entry);
    }

    pub(super) fn written(&self) -> impl Iterator<Item = &Status> {
        self.entries.values().map(|entry| &entry.written)
    }

    /// Returns whether a write to it is under way.
    pub(super) fn remove(&mut self, target: &Target) -> bool {
        self.entries
            .remove(target)
            .is_some_and(|entry| entry.running)
    }

    pub(super) fn mark(&mut self, target: Target) {
        if let Some(entry) = self.entries.get_mut(&target)
            && !std::mem::replace(&mut entry.queued, true)
        {
            self.queue.push_back(target);
        }
    }
}

impl Index {
    pub(super) fn next_write(&mut self) -> Option<Task> {
        while self.writes.running < WRITES_AT_ONCE {
            let target = self.writes.queue.pop_front()?;
            if let Some(write) = self.plan_write(target) {
                self.writes.running += 1;
                return Some(Task::Write(Box::new(write)));
            }
        }
        None
    }

    fn plan_write(&mut self, target: Target) -> Option<Write> {
        let (status, save) = match &target {
            Target::Policy(name) => (self.policy_status(name).map(Status::Policy), None),
            Target::Function(key) => {
                let unsaved = self.functions.get(key).filter(|function| function.unsaved);
                let save = unsaved.and_then(|function| function.stable.clone());
                (self.function_status(key).map(Status::Function), save)
            }
        };
        let entry = self.writes.entries.get_mut(&target)?;
        entry.queued = false;
        let mut status = status.unwrap_or_else(|| entry.written.clone());
        let news = status.succeed(&entry.written, self.origin + self.now);
        if entry.running || (status == entry.written && save.is_none()) {
            return None;
        }
        let new_subject = save.is_some() || status.subject() != entry.written.subject();
        let due = match entry.tried_at {
            Some(at) if entry.failures > 0 => {
                at + backoff::delay(entry.failures, LONGEST_RETRY_DELAY)
            }
            _ if new_subject => self.now,
            // Agents have yet to find us, so we know less than the earlier leader did.
            None => self.listed_at? + RECONNECT_GRACE,
            Some(at) if news.is_empty() => at + MINOR_INTERVAL,
            Some(_) => self.now,
        };
        if due > self.now {
            self.timers.insert((due, Timer::Status(target)));
            return None;
        }
        (entry.running, entry.tried_at) = (true, Some(self.now));
        Some(Write {
            target,
            uid: entry.uid.clone(),
            save,
            status,
            events: news.into_iter().filter(is_notable).collect(),
        })
    }

    pub(super) fn finish_write(&mut self, write: Write, succeeded: bool) {
        self.writes.running -= 1;
        let entry = self.writes.entries.get_mut(&write.target);
        let Some(entry) = entry.filter(|entry| entry.uid == write.uid) else {
            if matches!(write.target, Target::Function(_)) {
                self.tasks.push_back(Task::Forget(write.uid));
            }
            return;
        };
        entry.running = false;
        entry.failures = if succeeded { 0 } else { entry.failures + 1 };
        if succeeded {
            entry.written = write.status;
            if let Target::Function(key) = &write.target
                && let Some(function) = self.functions.get_mut(key)
            {
                function.unsaved &= function.stable != write.save;
            }
        }
        self.writes.mark(write.target);
    }
}

impl Status {
    /// What it is about. The rest depends on agents.
    fn subject(&self) -> (Option<i64>, [Option<&String>; 2]) {
        match self {
            Self::Function(it) => (
                it.observed_generation,
                [it.revision.as_ref(), it.latest_revision.as_ref()],
            ),
            Self::Policy(it) => (it.observed_generation, [None; 2]),
        }
    }

    /// Dates the conditions, and returns those that say something new.
    fn succeed(&mut self, former: &Self, now: Timestamp) -> Vec<Condition> {
        let new_revision = self.subject().1 != former.subject().1;
        let (conditions, former) = match (self, former) {
            (Self::Function(new), Self::Function(old)) => (&mut new.conditions, &old.conditions),
            (Self::Policy(new), Self::Policy(old)) => (&mut new.conditions, &old.conditions),
            _ => return Vec::new(),
        };
        let mut news = Vec::new();
        for condition in conditions {
            let same = |old: &&Condition| {
                (&old.type_, &old.status) == (&condition.type_, &condition.status)
            };
            let old = former.iter().find(same);
            condition.last_transition_time =
                old.map_or(Time(now), |old| old.last_transition_time.clone());
            if new_revision || old.is_none_or(|old| old.reason != condition.reason) {
                news.push(condition.clone());
            }
        }
        news
    }
}

fn is_notable(condition: &Condition) -> bool {
    condition.type_ != "Available" && !ROUTINE.contains(&&*condition.reason)
}

impl Verdict {
    pub(super) fn yes(reason: &str, message: impl ToString) -> Self {
        Self(true, reason.into(), message.to_string())
    }

    pub(super) fn no(reason: &str, message: impl ToString) -> Self {
        Self(false, reason.into(), message.to_string())
    }

    pub(super) fn condition(self, type_: &str, generation: Option<i64>) -> Condition {
        let Self(holds, reason, mut message) = self;
        // The cause comes first and the last log line last, so the middle goes.
        if message.len() > MAX_MESSAGE_BYTES {
            let from = message.floor_char_boundary(MAX_MESSAGE_BYTES / 4);
            let to = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES * 3 / 4);
            message.replace_range(from..to, " … ");
        }
        Condition {
            type_: type_.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason,
            message,
            observed_generation: generation,
            last_transition_time: Time(Timestamp::UNIX_EPOCH),
        }
    }
}
