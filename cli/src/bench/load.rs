//! Sends each call when it is due, whatever became of the calls before it.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use corelane_lab::text::printable;
use corelane_lab::{Call, Live, Micros, Outcome, Run, Workload, seconds};
use indicatif::ProgressBar;

use super::caller::Caller;
use super::progress::progress;
use super::reply::Reply;
use super::requests::Requests;
use crate::workload::to_micros;

pub(super) struct Load<'a> {
    workload: &'a Workload,
    requests: &'a Requests,
    caller: &'a Caller,
    bar: ProgressBar,
}

/// Times are on the clock of the call's sequence.
struct Answer {
    /// Of the call, in its sequence.
    index: usize,
    sent: Micros,
    finish: Micros,
    reply: Reply,
}

impl<'a> Load<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        requests: &'a Requests,
        caller: &'a Caller,
        quiet: bool,
    ) -> Self {
        let bar = progress("Sending calls", workload.calls().count(), quiet);
        Self {
            workload,
            requests,
            caller,
            bar,
        }
    }

    /// Blocks, since a thread wakes more exactly than the runtime's timers, which tick once a
    /// millisecond. Each sequence starts once the one before it has all its answers.
    pub(super) fn send(self, run: &mut Run) -> anyhow::Result<()> {
        let started = SystemTime::UNIX_EPOCH.elapsed()?;
        let mut max_lag = 0;
        for calls in &self.workload.sequences {
            let mut answers = self.send_sequence(calls);
            ensure!(answers.len() == calls.len(), "lost track of a call");
            answers.sort_unstable_by_key(|answer| answer.index);
            let outcomes = calls.iter().zip(answers).map(|(call, answer)| {
                max_lag = max_lag.max(answer.sent.saturating_sub(call.arrival));
                to_outcome(call, answer, run)
            });
            let outcomes = outcomes.collect();
            run.sequences.push(outcomes);
        }
        run.live = Some(Live {
            started_unix_seconds: started.as_secs_f64(),
            max_send_lag_seconds: seconds(max_lag),
        });
        Ok(())
    }

    /// The first call is due at once.
    fn send_sequence(&self, calls: &[Call]) -> Vec<Answer> {
        let (begun, first) = (Instant::now(), calls.first().map_or(0, |call| call.arrival));
        let now = move || first + to_micros(begun.elapsed());
        let (sender, answers) = mpsc::channel();
        for (index, call) in calls.iter().enumerate() {
            let request = self.requests.of(call);
            let (caller, sender, bar) = (self.caller.clone(), sender.clone(), self.bar.clone());
            thread::sleep(Duration::from_micros(call.arrival.saturating_sub(now())));
            tokio::spawn(async move {
                let sent = now();
                let reply = caller.call(request).await;
                let finish = now();
                if let Some(failure) = &reply.failure {
                    bar.set_message(format!(
                        "last failure: {}",
                        printable(failure.reason.as_str())
                    ));
                }
                bar.inc(1);
                sender.send(Answer {
                    index,
                    sent,
                    finish,
                    reply,
                })
            });
        }
        drop(sender);
        answers.into_iter().collect()
    }
}

fn to_outcome(call: &Call, answer: Answer, run: &mut Run) -> Outcome {
    let Answer { finish, reply, .. } = answer;
    Outcome {
        function: call.function,
        arrival: call.arrival,
        // The node's clock is not ours, so this is late by the reply's way back.
        start: (reply.run).map(|time| finish.saturating_sub(time).max(call.arrival)),
        finish,
        node: reply.node.map(|node| run.nodes.intern(&node)),
        core: reply.core,
        cold: reply.cold,
        failure: (reply.failure).map(|failure| run.reasons.intern(&failure.reason)),
    }
}
