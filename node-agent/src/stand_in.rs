//! For `examples/dispatch.rs` alone: a node of many cores whose calls never reach a sandbox.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use http::{HeaderMap, Request, StatusCode};
use tokio::{sync::watch, task::JoinSet};

use crate::{
    common::{
        call::{Call, CallId, Delivery, Head},
        phase::Phase,
    },
    node::Node,
    resources::Resources,
    sandboxes::protocol::ReplyBody,
};

/// Names each CPU several times over.
pub fn with_cores(mut resources: Resources, count: usize) -> Resources {
    let mut cores = resources.cores.borrow().clone();
    cores.cpus = cores.cpus.iter().copied().cycle().take(count).collect();
    resources.cores = watch::channel(cores).1;
    resources
}

/// The other callers get their turn first, so that every core is in use at once.
pub(crate) async fn answer() -> (Head, ReplyBody) {
    tokio::task::yield_now().await;
    let head = Head {
        status: StatusCode::OK,
        headers: HeaderMap::new(),
    };
    (head, ReplyBody::StandIn)
}

pub struct Round {
    pub calls: u64,
    /// How long the node's lock was held.
    pub locked: Duration,
}

/// Each caller sends its next call when the last is answered.
pub async fn load(
    node: &Node,
    function: &str,
    callers: usize,
    length: Duration,
) -> anyhow::Result<Round> {
    Phase::reached(&mut node.phase(), Phase::Ready).await;
    let (end, locked_before) = (Instant::now() + length, node.time_locked());
    let mut tasks = JoinSet::new();
    for _ in 0..callers {
        let (node, function) = (node.clone(), function.to_owned());
        tasks.spawn(async move {
            let mut calls = 0;
            while Instant::now() < end {
                let (id, request) = (CallId::new(), Request::default());
                let call = Call::new(id, function.clone(), request, None, Delivery::Whole)?;
                node.invoke(call).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        });
    }
    let counts = tasks.join_all().await;
    Ok(Round {
        calls: counts.into_iter().sum::<anyhow::Result<_>>()?,
        locked: node.time_locked() - locked_before,
    })
}
