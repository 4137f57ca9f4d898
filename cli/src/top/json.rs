//! The view for programs.

use corelane_proto::Occupant;
use serde_json::{Value, json};

use super::model::{Cluster, Function, Reading};
use crate::format::given;

pub(super) fn describe(cluster: &Cluster) -> Value {
    json!({
        "nodes": Vec::from_iter(cluster.nodes.iter().map(node)),
        "functions": Vec::from_iter(cluster.functions().iter().map(function)),
    })
}

fn node((name, reading): (&String, &Result<Reading, String>)) -> Value {
    match reading {
        Err(error) => json!({"node": name, "error": error}),
        Ok(reading @ Reading { snapshot, .. }) => json!({
            "node": snapshot.node,
            "strategy": snapshot.strategy,
            "cores": snapshot.cores,
            "busyCores": reading.busy_cores(),
            "poolBytes": snapshot.pool_bytes,
            "poolUsedBytes": snapshot.pool_used_bytes,
            "waitingCalls": snapshot.waiting_calls,
            "begunCalls": snapshot.begun_calls,
            "refusedCalls": snapshot.refused_calls,
            "occupants": Vec::from_iter(snapshot.occupants.iter().map(occupant)),
        }),
    }
}

fn occupant(call: &Occupant) -> Value {
    json!({
        "stage": format!("{:?}", call.stage()),
        "core": call.core,
        "function": given(&call.function),
        "callId": given(&call.call_id),
        "queueMicros": call.timings.map(|it| it.queue_micros),
        "runMicros": call.timings.map(|it| it.run_micros),
        "pausedMicros": call.timings.map(|it| it.paused_micros),
        "expectedMicros": call.expected_micros,
    })
}

fn function(Function { sum, .. }: &Function) -> Value {
    json!({
        "function": sum.function,
        "waitingCalls": sum.waiting_calls,
        "longestWaitMicros": sum.longest_wait_micros,
        "runningCalls": sum.running_calls,
        "pausedCalls": sum.paused_calls,
        "begunCalls": sum.begun_calls,
        "sandboxes": sum.sandboxes,
        "leastExpectedMicros": sum.least_expected_micros,
        "mostExpectedMicros": sum.most_expected_micros,
        "coldStartMicros": sum.cold_start_micros,
    })
}
