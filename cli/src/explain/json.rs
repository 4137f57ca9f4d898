//! An explanation for programs.

use corelane_proto::{Output, Rivals, SandboxEnd};
use serde_json::{Value, json};

use super::causes::causes;
use super::hints::hints;
use super::records::{Record, Records};
use super::text::arrival;
use crate::format::given;

pub(super) fn describe(id: &str, records: &Records) -> Value {
    let (call, parts) = (records.outcome(), records.parts());
    let error = json!({"reason": call.error, "message": call.error_message});
    json!({
        "callId": id,
        "function": call.function,
        "route": call.route,
        "arrival": arrival(records),
        "stage": format!("{:?}", call.stage()),
        "node": records.last.call.moved_to.is_empty().then_some(records.last.node),
        "status": call.status,
        "error": (!call.error.is_empty()).then_some(error),
        "timings": {
            "totalMicros": call.total_micros,
            "beforeMoveMicros": parts.before_move,
            "queueMicros": parts.queue,
            "evictionMicros": parts.eviction,
            "coldStartMicros": parts.cold_start,
            "pausedMicros": parts.paused,
            "runMicros": parts.running,
        },
        "stays": Vec::from_iter(records.by_node.iter().map(record)),
        "causes": causes(records),
        "output": records.last.call.output.as_ref().map(output),
        "hints": hints(id, records),
    })
}

fn record(Record { node, call }: &Record) -> Value {
    json!({
        "node": node,
        "strategy": given(&call.strategy),
        "core": call.core,
        "expectedMicros": call.expected_micros,
        "cpuMicros": call.cpu_micros,
        "obstacles": Vec::from_iter(call.obstacles().map(|it| format!("{it:?}"))),
        "rivals": Vec::from_iter(call.rivals.iter().map(other_calls)),
        "rivalsIncomplete": call.rivals_incomplete,
        "madeRoom": call.made_room.as_ref().map(end),
        "previousSandbox": call.previous_sandbox.as_ref().map(end),
        "movedTo": given(&call.moved_to),
    })
}

fn output(output: &Output) -> Value {
    json!({"lines": output.lines, "mixed": output.is_mixed, "withheld": output.is_withheld})
}

fn end(end: &SandboxEnd) -> Value {
    json!({
        "function": given(&end.function),
        "cause": format!("{:?}", end.cause()),
        "detail": given(&end.detail),
    })
}

fn other_calls(group: &Rivals) -> Value {
    json!({
        "relation": format!("{:?}", group.relation()),
        "function": given(&group.function),
        "hidden": group.hidden,
        "calls": group.calls,
        "runMicros": (!group.hidden).then_some(group.run_micros),
        "expectedMicros": group.expected_micros,
    })
}
