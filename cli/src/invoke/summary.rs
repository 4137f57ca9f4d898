//! Which call it was, and where its time went.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use corelane_lab::text::printable;
use corelane_proto::InvokeResponse;
use serde_json::{Value, json};

use crate::workload::to_micros;

pub(super) fn text(reply: &InvokeResponse, total: Duration) -> String {
    let timings = reply.timings.unwrap_or_default();
    let millis = |micros: u64| micros as f64 / 1000.0;
    let core = (reply.core).map_or("shared".to_owned(), |cpu| cpu.to_string());
    format!(
        "status {}, call {}, node {}, core {core}\n\
         queue {:.3} ms, cold start {:.3} ms, run {:.3} ms, paused {:.3} ms; {:.3} ms in all",
        reply.status,
        printable(&reply.call_id),
        printable(&reply.node),
        millis(timings.queue_micros),
        millis(timings.cold_start_micros),
        millis(timings.run_micros),
        millis(timings.paused_micros),
        millis(to_micros(total)),
    )
}

pub(super) fn json(
    function: &str,
    reply: &InvokeResponse,
    body: Vec<u8>,
    total: Duration,
) -> Value {
    let timings = reply.timings.unwrap_or_default();
    let headers = (reply.headers.iter()).map(|it| json!({"name": it.name, "value": it.value}));
    let mut summary = json!({
        "function": function,
        "callId": reply.call_id,
        "node": reply.node,
        "core": reply.core,
        "cold": reply.cold,
        "status": reply.status,
        "headers": Value::from_iter(headers),
        "timings": {
            "queueMicros": timings.queue_micros,
            "coldStartMicros": timings.cold_start_micros,
            "runMicros": timings.run_micros,
            "pausedMicros": timings.paused_micros,
            "totalMicros": to_micros(total),
        },
    });
    match String::from_utf8(body) {
        Ok(text) => summary["body"] = text.into(),
        Err(binary) => summary["bodyBase64"] = BASE64_STANDARD.encode(binary.as_bytes()).into(),
    }
    summary
}
