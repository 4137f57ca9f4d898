//! The calls that come before the measured ones.

use std::path::Path;
use std::time::Instant;

use anyhow::bail;
use corelane_lab::idle::{self, IdleTimes};
use corelane_lab::text::printable;
use corelane_lab::{Micros, Source, Workload, median};
use futures::future::try_join_all;

use super::caller::Caller;
use super::progress::progress;
use super::reply::Failure;
use super::requests::{Request, Requests};
use crate::file::{check_writable, write_file};
use crate::workload::to_micros;

pub(super) struct WarmUp<'a> {
    workload: &'a Workload,
    /// The name and a typical request of each function that has calls.
    samples: Vec<(&'a String, Request)>,
    caller: &'a Caller,
    quiet: bool,
}

impl<'a> WarmUp<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        requests: &Requests,
        caller: &'a Caller,
        quiet: bool,
    ) -> Self {
        let functions = workload.functions.iter().zip(workload.typical_calls());
        let samples = functions.filter_map(|(one, call)| Some((&one.name, requests.of(&call?))));
        Self {
            workload,
            samples: samples.collect(),
            caller,
            quiet,
        }
    }

    /// Each function's median response time, from `file` or else from `calls` calls in a row.
    pub(super) async fn idle_times(
        &self,
        file: Option<&Path>,
        calls: u16,
    ) -> anyhow::Result<Vec<Micros>> {
        let mut times = match file {
            Some(path) if path.exists() => idle::parse(&Source::read(path)?)?,
            _ => IdleTimes::new(),
        };
        let mut missing: Vec<_> = self.samples.iter().collect();
        missing.retain(|(name, _)| !times.contains_key(*name));
        let file = file.filter(|_| !missing.is_empty());
        file.map(check_writable).transpose()?;

        let bar = progress("Measuring idle times", missing.len(), self.quiet);
        for (name, request) in bar.wrap_iter(missing.into_iter()) {
            // The first may wait for a sandbox.
            self.time(request).await?;
            let mut responses = Vec::new();
            for _ in 0..calls {
                responses.push(self.time(request).await?);
            }
            times.insert((*name).clone(), median(responses));
        }
        if let Some(path) = file {
            write_file(path, |out| idle::write(&times, out))?;
        }
        let functions = self.workload.functions.iter();
        let times = functions.map(|function| times.get(&function.name).copied().unwrap_or(0));
        Ok(times.collect())
    }

    /// The paper's warm-up: `count` calls at once, to each function in turn.
    pub(super) async fn start_sandboxes(&self, count: usize) -> anyhow::Result<()> {
        let functions = if count == 0 { &[] } else { &self.samples[..] };
        let bar = progress("Warming up", functions.len(), self.quiet);
        for (_, request) in bar.wrap_iter(functions.iter()) {
            try_join_all((0..count).map(|_| self.time(request))).await?;
        }
        Ok(())
    }

    async fn time(&self, request: &Request) -> anyhow::Result<Micros> {
        let sent = Instant::now();
        if let Some(Failure { reason, message }) = self.caller.call(request.clone()).await.failure {
            let cause = printable(&format!("{reason}: {}", message.trim()));
            bail!("a first call to {} failed: {cause}", request.function);
        }
        Ok(to_micros(sent.elapsed()))
    }
}
