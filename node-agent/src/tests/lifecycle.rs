//! A node that turns ready, drains and stops.

use corelane_sandbox::State;
use tokio::time::Instant;

use super::{fake::START_TIME, *};
use crate::node::Unready;

#[tokio::test(start_paused = true)]
async fn a_node_is_ready_once_it_is_configured_and_warm() {
    let test = TestNode::unconfigured();
    assert!(matches!(test.error("a", "/").await, CallError::NotReady));
    let warm = Revision {
        min_warm: 1,
        ..function("a")
    };
    let broken = Revision {
        min_warm: 1,
        image: "missing".to_owned(),
        ..function("broken")
    };
    test.configure(policy(Strategy::Adaptive), [warm, broken])
        .await;
    sleep(START_TIME / 2).await;
    let unready = test.node.inspect().unready_reason();
    assert!(matches!(unready, Some(Unready::Warming(key)) if key == "test/a"));
    until(|| test.phase() == Phase::Ready).await;
    assert_eq!(test.reply("a", "/").await.timings.cold_start, None);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_is_unready_until_runc_works() {
    let test = TestNode::unconfigured();
    test.runtime.set_broken(true);
    test.configure(policy(Strategy::Adaptive), [function("a")])
        .await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(test.phase(), Phase::Warming);
    assert!(test.error("a", "/").await.to_string().contains("runc"));

    test.runtime.set_broken(false);
    until(|| test.phase() == Phase::Ready).await;
    assert_eq!(test.node.inspect().report().runtime_problem, None);
    test.reply("a", "/").await;
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn the_next_agent_warms_what_this_one_had_warm() {
    let functions = [function("called"), function("unused")];
    let old = TestNode::start(policy(Strategy::Adaptive), functions.clone()).await;
    old.reply("called", "/").await;
    let warm_state = old.node.inspect().warm_state().unwrap();
    old.assert_no_leak().await;

    let new = TestNode::unconfigured();
    new.node.set_warm_state(warm_state);
    new.configure(policy(Strategy::Adaptive), functions).await;
    assert!(new.node.inspect().warm_state().is_none());
    until(|| new.phase() == Phase::Ready).await;
    assert_eq!(new.reply("called", "/").await.timings.cold_start, None);
    assert_eq!(new.runtime.processes().len(), 1);
    new.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_finishes_its_calls_even_without_their_callers() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let abandoned = test.begin("a", "/work/1000").await;
    test.node.drain();
    assert_eq!(test.phase(), Phase::Draining);
    let queued = test.queue("a", "/work/1000").await;
    abandoned.abort();
    test.node.finish_work().await;
    assert_eq!(test.demand().tally.ended, 2);
    reply(queued).await;
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_waits_for_the_time_after_a_reply() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    test.reply("a", "/").await;
    let since = Instant::now();
    test.node.drain();
    test.node.finish_work().await;
    assert!(!since.elapsed().is_zero());
    assert_eq!(test.runtime.processes()[0].state(), State::Frozen);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_never_ready_closes_without_draining() {
    let test = TestNode::unconfigured();
    test.node.drain();
    test.node.mark_configured();
    assert_eq!(test.phase(), Phase::Closing);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stops_tells_each_caller_whether_its_call_began() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let running = test.begin("a", "/work/1000").await;
    let queued = test.queue("a", "/").await;
    test.node.stop().await;
    assert!(matches!(error(running).await, CallError::Interrupted));
    assert!(matches!(error(queued).await, CallError::Draining));
    assert!(matches!(test.error("a", "/").await, CallError::Draining));
    test.assert_no_leak().await;
}
