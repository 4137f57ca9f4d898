//! One line that a function printed, and the forms in which it leaves the node.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use corelane_proto::LogLine;
use corelane_sandbox::Stream;
use jiff::Timestamp;
use serde_json::json;

use crate::common::call::CallId;

/// What a kept line takes beside its text.
const OVERHEAD: usize = 160;

pub(super) struct Source {
    /// `namespace/name`.
    pub(super) function: Arc<str>,
    pub(super) revision: String,
}

pub(crate) struct Line {
    /// In Unix nanoseconds.
    pub(super) time: u64,
    pub(super) source: Arc<Source>,
    pub(super) call: Option<CallId>,
    pub(super) stream: Stream,
    /// Already printable.
    pub(super) text: Box<str>,
}

impl Line {
    pub(super) fn bytes(&self) -> usize {
        self.text.len() + OVERHEAD
    }

    pub(super) fn to_text(&self) -> String {
        let Source { function, revision } = &*self.source;
        let call = self.call.map_or("-".to_owned(), |id| id.to_string());
        let (stream, text) = (self.stream, &self.text);
        format!("[{function} {revision} {call} {stream}] {text}\n")
    }

    /// Its first three fields are those of the agent's own lines.
    pub(super) fn to_json(&self) -> String {
        let time = Timestamp::from_nanosecond(self.time.into()).unwrap_or_default();
        let fields = json!({
            "timestamp": format!("{time:.6}"),
            "level": "INFO",
            "message": self.text,
            "function": &*self.source.function,
            "revision": self.source.revision,
            "callId": self.call.map(|id| id.to_string()),
            "stream": self.stream.to_string(),
        });
        format!("{fields}\n")
    }

    pub(crate) fn to_message(&self) -> LogLine {
        LogLine {
            unix_nanos: self.time,
            function: self.source.function.to_string(),
            revision: self.source.revision.clone(),
            call_id: self.call.map(|id| id.to_string()).unwrap_or_default(),
            stream: self.stream.to_string(),
            text: self.text.to_string(),
        }
    }
}

/// In Unix nanoseconds.
pub(crate) fn now() -> u64 {
    stamp(SystemTime::now())
}

pub(crate) fn stamp(time: SystemTime) -> u64 {
    let elapsed = time.duration_since(UNIX_EPOCH);
    u64::try_from(elapsed.unwrap_or_default().as_nanos()).unwrap_or_default()
}
