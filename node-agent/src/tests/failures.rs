//! Functions that hang, die or cannot start.

use corelane_model::Reason;
use tokio::time::Instant;

use super::{fake::KILLED, *};
use crate::common::error::{StartError, Termination};

fn with_image(image: &str) -> Revision {
    Revision {
        image: image.to_owned(),
        ..function("a")
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_killed_at_its_timeout_and_the_next_starts_cold() {
    for strategy in [Strategy::Fifo, Strategy::Adaptive] {
        let test = TestNode::start(policy(strategy), [function("a")]).await;
        test.reply("a", "/").await;
        let since = Instant::now();
        let error = test.error("a", "/work/60000").await;
        assert!(matches!(error, CallError::Timeout(TIMEOUT)));
        assert_eq!(since.elapsed(), TIMEOUT);
        assert_eq!(test.runtime.processes()[0].exit_code(), Some(KILLED));
        assert!(test.reply("a", "/").await.timings.cold_start.is_some());
        test.assert_no_leak().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_in_a_concurrent_sandbox_spares_the_other_calls() {
    let concurrent = Revision {
        concurrency: 2,
        ..function("a")
    };
    let test = TestNode::start(policy(Strategy::Shared), [concurrent]).await;
    let stuck = test.begin("a", "/work/60000").await;
    sleep(TIMEOUT - millis(1000)).await;
    let other = test.begin("a", "/work/5000").await;
    assert!(matches!(error(stuck).await, CallError::Timeout(_)));
    assert_eq!(reply(other).await.timings.cold_start, None);
    until(|| test.runtime.processes()[0].exit_code() == Some(KILLED)).await;
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_kills_its_sandbox_says_how_and_is_not_repeated() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    let crash = test.error("a", "/crash").await;
    assert!(matches!(crash, CallError::Crashed(Termination(1), _)));
    assert!(matches!(
        test.error("a", "/oom").await,
        CallError::OutOfMemory(MEMORY)
    ));
    assert!(test.reply("a", "/").await.timings.cold_start.is_some());
    assert_eq!(test.runtime.requests(), ["/crash", "/oom", "/"]);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_finds_its_sandbox_dead_goes_to_another() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    test.reply("a", "/first").await;
    test.runtime.processes()[0].die_secretly();
    assert!(
        test.reply("a", "/second")
            .await
            .timings
            .cold_start
            .is_some()
    );
    assert_eq!(test.runtime.requests(), ["/first", "/second"]);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_warm_sandbox_that_dies_is_replaced() {
    let warm = Revision {
        min_warm: 1,
        ..function("a")
    };
    let test = TestNode::start(policy(Strategy::Adaptive), [warm]).await;
    test.runtime.processes()[0].die(1, false);
    until(|| test.demand().tally.starts == 2).await;
    assert_eq!(test.reply("a", "/").await.timings.cold_start, None);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_is_reported_without_secrets_and_not_tried_for_each_call() {
    let crashing = Revision {
        secret_values: ["correct-horse".to_owned()].into(),
        ..with_image("crashing")
    };
    let test = TestNode::start(policy(Strategy::Adaptive), [crashing]).await;
    for _ in 0..3 {
        let error = test.error("a", "/").await;
        assert!(matches!(error, CallError::Start(StartError::Failed(_))));
    }
    assert_eq!(test.runtime.processes().len(), 1);
    let message = test.report("a").failure.unwrap().message;
    assert!(message.contains("cannot log in") && !message.contains("correct-horse"));

    sleep(millis(1000)).await;
    test.error("a", "/").await;
    assert_eq!(test.demand().tally.failed_starts, 2);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_image_and_a_start_that_hangs_each_have_their_error() {
    let test = TestNode::start(policy(Strategy::Adaptive), [with_image("missing")]).await;
    let error = test.error("a", "/").await;
    assert!(matches!(error, CallError::Start(StartError::Image(_))));
    test.assert_no_leak().await;

    let test = TestNode::start(policy(Strategy::Adaptive), [with_image("hanging")]).await;
    let error = test.error("a", "/").await;
    assert!(matches!(
        error,
        CallError::Start(StartError::Timeout { .. })
    ));
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_function_that_is_unknown_or_too_large_is_refused() {
    let large = Revision {
        memory: 5 * MEMORY,
        ..function("large")
    };
    let test = TestNode::start(policy(Strategy::Adaptive), [large]).await;
    assert_eq!(
        test.error("other", "/").await.reason(),
        Reason::UnknownFunction
    );
    let error = test.error("large", "/").await;
    assert!(matches!(
        error,
        CallError::Start(StartError::ExceedsPool { .. })
    ));
    assert_eq!(test.report("large").failure.unwrap().reason, error.reason());
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_sandbox_that_has_root_goes_when_the_policy_takes_that_away() {
    let lenient = NodePolicy {
        allow_root: ["test".to_owned()].into(),
        ..policy(Strategy::Adaptive)
    };
    let test = TestNode::start(lenient, [with_image("root")]).await;
    let running = test.begin("a", "/work/1000").await;
    test.node.set_policy(policy(Strategy::Adaptive)).await;
    reply(running).await;
    assert!(test.reply("a", "/").await.timings.cold_start.is_some());
    assert!(test.runtime.processes()[0].exit_code().is_some());
    test.assert_no_leak().await;
}
