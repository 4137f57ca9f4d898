//! The last calls that ran, for `corelane record`.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use corelane_proto::CallRecord;
use parking_lot::Mutex;

use crate::call::{Timings, micros};

const KEPT_CALLS: usize = 50_000;
const KEPT_ROUTE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Record {
    pub(super) function: Arc<str>,
    pub(super) arrival: SystemTime,
    pub(super) timings: Timings,
    pub(super) cpu: Option<Duration>,
    pub(super) route: Arc<str>,
    pub(super) payload_bytes: u64,
    pub(super) memory: u64,
    pub(super) shared_cores: Option<usize>,
}

impl Record {
    pub(super) fn route(path: &str) -> Arc<str> {
        path[..path.floor_char_boundary(KEPT_ROUTE_BYTES)].into()
    }
}

#[derive(Default)]
pub(super) struct RecentCalls(Mutex<VecDeque<Record>>);

impl RecentCalls {
    pub(super) fn push(&self, record: Record) {
        let mut records = self.0.lock();
        if records.len() == KEPT_CALLS {
            records.pop_front();
        }
        records.push_back(record);
    }

    pub(super) fn export(&self) -> Vec<CallRecord> {
        let records = self.0.lock().clone();
        records.into_iter().map(CallRecord::from).collect()
    }
}

impl From<Record> for CallRecord {
    fn from(record: Record) -> Self {
        let arrival = record.arrival.duration_since(SystemTime::UNIX_EPOCH);
        Self {
            function: record.function.to_string(),
            arrival_unix_micros: micros(arrival.unwrap_or_default()),
            timings: Some(record.timings.into()),
            cpu_micros: record.cpu.map(micros),
            route: record.route.to_string(),
            payload_bytes: record.payload_bytes,
            memory_bytes: record.memory,
            shared_cores: record.shared_cores.unwrap_or_default() as u32,
        }
    }
}
