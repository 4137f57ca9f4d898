//! What the node tells of its work: metrics, traces, logs, and the records that `explain` reads.
//!
//! Each call has a [`Recorder`], which fills in its [`Timeline`] and gives that to the [`Observer`]
//! when the call ends. Nothing here looks into the node: it is handed plain values.

mod causes;
mod contention;
mod demand;
mod explain;
pub(crate) mod function_log;
mod history;
mod load_report;
mod metrics;
mod observer;
mod outcome;
mod recent;
mod recorder;
mod series;
mod snapshot;
mod timeline;
pub(crate) mod traces;
mod workload;

pub(crate) use self::{
    demand::{Demand, MoveCounts, Readings, SandboxCounts, Tally},
    explain::{FoundCall, Secrets},
    history::{Histories, History},
    load_report::LoadReports,
    observer::Observer,
    recent::Record,
    recorder::Recorder,
    series::Series,
    snapshot::Snapshot,
    timeline::{Forwarded, Run, Timeline},
};
