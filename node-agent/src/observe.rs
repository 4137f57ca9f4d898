//! What the node tells of its work: metrics, traces, logs, and the records that `explain` reads.

pub(crate) mod contention;
pub(crate) mod function_log;
pub(crate) mod history;
pub(crate) mod load_report;
pub(crate) mod metrics;
pub(crate) mod recent;
pub(crate) mod traces;
pub(crate) mod workload;
