//! Feeds the node the events that no call or sandbox brings.

use std::time::Duration;

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{interval, sleep, sleep_until},
};

use super::{Node, state::State};
use crate::{
    common::phase::Phase,
    pod::Cores,
    sandboxes::{CpuCounter, Runtime},
};

const TICK: Duration = Duration::from_secs(1);

pub(super) fn spawn<R: Runtime>(node: &Node<R>, cores: watch::Receiver<Cores>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(keep_time(node.clone(), cores));
    tasks.spawn(review_windows(node.clone()));
    let (node, mut phase) = (node.clone(), node.phase());
    tasks.spawn(async move {
        Phase::reached(&mut phase, Phase::Warming).await;
        tokio::select! {
            biased;
            () = Phase::reached(&mut phase, Phase::Stopped) => {}
            () = retry_isolation(&node) => {}
        }
    });
    tasks
}

async fn keep_time<R: Runtime>(node: Node<R>, mut cores: watch::Receiver<Cores>) {
    let mut ticks = interval(TICK);
    loop {
        let timer = node.lock().timer();
        let due = node.instant(timer.unwrap_or_default());
        tokio::select! {
            () = sleep_until(due), if timer.is_some() => node.update(State::handle_timeout),
            () = node.0.timer_moved.notified() => {}
            _ = ticks.tick() => node.update(State::tick),
            Ok(()) = cores.changed() => {
                let cores = cores.borrow_and_update().clone();
                node.update(|state| state.set_cores(cores));
            }
        }
    }
}

/// Measures the sandboxes that may be at work after a reply.
async fn review_windows<R: Runtime>(node: Node<R>) {
    loop {
        let due = node.lock().sandboxes.next_review();
        let Some(due) = due else {
            node.0.window_opened.notified().await;
            continue;
        };
        sleep_until(node.instant(due)).await;
        let counters = {
            let state = node.lock();
            (state.sandboxes).counters_to_read(node.now(), || state.calls.busy_sandboxes())
        };
        let readings = CpuCounter::read_all(counters);
        node.update(|state| state.review_windows(&readings));
    }
}

/// Tries again whatever of the policy could not be put in force.
async fn retry_isolation<R: Runtime>(node: &Node<R>) {
    loop {
        let interval = node.lock().isolation.retry_interval();
        sleep(interval).await;
        let egress = node.runtime().retry_egress().await;
        let refused = node.update(|state| {
            state.note_egress(egress);
            (state.isolation.runtime_problem()).map(|_| state.policy().runtime.clone())
        });
        if let Some(runtime) = refused
            && node.check(runtime.as_ref()).await.is_ok()
        {
            node.update(|state| {
                if state.policy().runtime == runtime {
                    state.isolation.note_check(runtime, Ok(()));
                    state.review_refusals();
                }
            });
        }
    }
}
