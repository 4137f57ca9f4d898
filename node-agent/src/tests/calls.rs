//! Calls whose functions behave.

use corelane_sandbox::{CpuSet, State};
use tokio::time::Instant;

use super::{fake::START_TIME, *};
use crate::{calls::ExecSession, common::call::Piece};

#[tokio::test(start_paused = true)]
async fn a_cold_call_starts_a_sandbox_and_the_next_finds_it_warm() {
    for strategy in Strategy::ALL {
        let test = TestNode::start(policy(strategy), [function("a")]).await;
        let cold = test.reply("a", "/work/50").await;
        assert_eq!(cold.payload, "v1");
        assert_eq!(cold.timings.cold_start, Some(START_TIME));
        assert_eq!(cold.timings.run, millis(50));
        assert_eq!(cold.core, strategy.pins().then_some(0));

        let warm = test.reply("a", "/work/20").await.timings;
        assert_eq!((warm.cold_start, warm.total()), (None, millis(20)));
        assert_eq!(test.runtime.processes().len(), 1);
        let recorded = test.node.observer().recent_calls(|_| true).await;
        assert_eq!(recorded.len(), 2);
        test.assert_no_leak().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sandbox_is_frozen_when_another_takes_its_core() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a"), function("b")]).await;
    test.reply("a", "/").await;
    test.reply("b", "/").await;
    let running = test.begin("a", "/work/100").await;
    let states: Vec<_> = (test.runtime.processes().iter())
        .map(|it| it.state())
        .collect();
    assert_eq!(states, [State::Running(CpuSet::single(0)), State::Frozen]);
    reply(running).await;
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_core_and_a_full_queue_refuses() {
    let policy = NodePolicy {
        max_calls: 1,
        ..policy(Strategy::Fifo)
    };
    let test = TestNode::start(policy, [function("a")]).await;
    let first = test.begin("a", "/work/1000").await;
    let second = test.queue("a", "/").await;
    assert!(matches!(
        test.error("a", "/").await,
        CallError::QueueFull(_)
    ));
    assert!(reply(second).await.timings.queue > millis(900));
    reply(first).await;
    assert_eq!(test.demand().tally.refused, 1);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_no_longer_than_the_policy_or_its_deadline_allows() {
    let policy = NodePolicy {
        max_wait: millis(2000),
        ..policy(Strategy::Fifo)
    };
    let test = TestNode::start(policy, [function("a")]).await;
    let running = test.begin("a", "/work/5000").await;
    let since = Instant::now();
    assert!(matches!(
        test.error("a", "/").await,
        CallError::QueueTimeout
    ));
    assert_eq!(since.elapsed(), millis(2000));

    let mut hurried = call("a", "/");
    hurried.deadline = Some(Instant::now() + millis(100));
    let late = error(test.send(hurried)).await;
    assert!(matches!(
        late,
        CallError::DeadlineExceeded { started: false }
    ));
    reply(running).await;
    assert_eq!(test.runtime.requests(), ["/work/5000"]);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_the_queue_takes_its_call_along() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let running = test.begin("a", "/work/1000").await;
    test.queue("a", "/cancelled").await.abort();
    until(|| test.demand().waiting_calls == 0).await;
    assert!(!running.is_finished());
    reply(running).await;
    test.reply("a", "/").await;
    assert_eq!(test.runtime.requests(), ["/work/1000", "/"]);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_as_its_call_gets_a_sandbox_gives_it_back() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let running = test.begin("a", "/work/100").await;
    let mut unheard = Box::pin(crate::calls::invoke(&test.node, call("a", "/cancelled")));
    assert!(futures::poll!(&mut unheard).is_pending());
    reply(running).await;
    assert_eq!(test.demand().tally.began, 2);
    drop(unheard);
    assert_eq!(test.reply("a", "/").await.timings.total(), Duration::ZERO);
    assert_eq!(test.runtime.requests(), ["/work/100", "/"]);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_caller_leaves_runs_to_its_end_and_is_recorded_then() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    test.begin("a", "/work/1000").await.abort();
    let next = test.queue("a", "/").await;
    assert!(test.node.observer().recent_calls(|_| true).await.is_empty());
    let next = reply(next).await.timings;
    assert!(next.queue > millis(900) && next.cold_start.is_none());
    let recorded = test.node.observer().recent_calls(|_| true).await;
    assert_eq!(recorded[0].timings.unwrap().run_micros, 1_000_000);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_long_call_is_paused_for_a_short_one_and_its_timeout_stands_still() {
    let long = Revision {
        timeout: millis(10_100),
        ..function("long")
    };
    let test = TestNode::start(policy(Strategy::Adaptive), [long, function("short")]).await;
    test.reply("long", "/work/10000").await;
    test.reply("short", "/work/500").await;

    let long = test.begin("long", "/work/10000").await;
    sleep(millis(1000)).await;
    let short = test.begin("short", "/work/500").await;
    assert_eq!(test.runtime.processes()[0].state(), State::Frozen);
    assert_eq!(test.demand().sandboxes.paused, 1);
    assert_eq!(reply(short).await.timings.run, millis(500));

    let long = reply(long).await.timings;
    assert_eq!(long.paused, millis(500));
    assert!(long.total() > millis(10_100));
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_concurrent_sandbox_takes_several_calls_at_once() {
    let concurrent = Revision {
        concurrency: 4,
        ..function("a")
    };
    let test = TestNode::start(policy(Strategy::Shared), [concurrent]).await;
    let first = test.begin("a", "/work/1000").await;
    assert_eq!(
        test.reply("a", "/work/10").await.timings.total(),
        millis(10)
    );
    assert!(!first.is_finished());
    reply(first).await;
    assert_eq!(test.runtime.processes().len(), 1);
    test.assert_no_leak().await;
}

async fn stream(test: &TestNode) -> crate::common::call::Pieces {
    let mut streamed = call("a", "/stream/1000");
    streamed.delivery = Delivery::Streamed;
    reply(test.send(streamed)).await.rest.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_streamed_reply_holds_its_core_until_it_ends() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let mut rest = stream(&test).await;
    assert_eq!(test.demand().busy_cores, 1);
    assert!(matches!(rest.recv().await, Some(Piece::Data(data)) if data == "v1"));
    assert!(matches!(rest.recv().await, Some(Piece::End(Ok(it))) if it.run >= millis(1000)));
    assert_eq!(test.demand().busy_cores, 0);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_reads_is_closed_and_its_sandbox_kept() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    drop(stream(&test).await);
    let next = test.reply("a", "/").await.timings;
    assert!(next.cold_start.is_none() && next.queue < millis(1000));
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_sandbox_that_ran_a_command_serves_no_call() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    test.reply("a", "/").await;
    let session = ExecSession::open(&test.node, "test/a").await.unwrap();
    let next = test.queue("a", "/").await;
    drop(session);
    assert!(reply(next).await.timings.cold_start.is_some());
    assert_eq!(test.runtime.processes()[0].exit_code(), Some(fake::KILLED));
    test.assert_no_leak().await;
}
