//! Functions that are edited and deleted.

use super::*;

fn second(image: &str) -> Revision {
    Revision {
        id: "v2".to_owned(),
        image: image.to_owned(),
        ..function("a")
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_revision_takes_over_only_once_it_is_warm() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    test.reply("a", "/").await;
    test.deploy(function("a"), Some(second("sound")));
    assert_eq!(test.reply("a", "/").await.payload, "v1");
    until(|| test.report("a").serving.as_deref() == Some("v2")).await;
    let reply = test.reply("a", "/").await;
    assert_eq!(
        (&*reply.payload, reply.timings.cold_start),
        (&b"v2"[..], None)
    );
    until(|| test.runtime.processes()[0].exit_code() == Some(fake::TERMINATED)).await;
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_running_call_ends_on_its_revision_and_a_queued_one_moves_to_the_next() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let running = test.begin("a", "/work/5000").await;
    let queued = test.queue("a", "/").await;
    test.deploy(second("sound"), None);
    assert_eq!(reply(running).await.payload, "v1");
    assert_eq!(reply(queued).await.payload, "v2");
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_broken_revision_takes_no_calls_and_is_tried_less_and_less() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    test.reply("a", "/").await;
    test.deploy(function("a"), Some(second("crashing")));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(test.reply("a", "/").await.payload, "v1");
    assert_eq!(test.report("a").failure.unwrap().revision, "v2");
    // After 1, 2, 4, 8 and 16 seconds.
    assert_eq!(test.demand().tally.failed_starts, 6);

    test.deploy(function("a"), None);
    assert!(test.report("a").failure.is_none());
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_timeout_applies_to_the_sandboxes_that_there_are() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    test.reply("a", "/").await;
    let hurried = Revision {
        timeout: millis(100),
        ..function("a")
    };
    test.deploy(hurried, None);
    assert!(matches!(
        test.error("a", "/work/200").await,
        CallError::Timeout(_)
    ));
    assert_eq!(test.runtime.processes().len(), 1);
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn deleting_a_function_refuses_its_queued_calls_and_lets_the_running_one_finish() {
    let test = TestNode::start(policy(Strategy::Fifo), [function("a")]).await;
    let running = test.begin("a", "/work/1000").await;
    let queued = test.queue("a", "/").await;
    test.node.remove("test/a");
    assert!(matches!(error(queued).await, CallError::UnknownFunction(_)));
    assert_eq!(reply(running).await.payload, "v1");
    test.assert_no_leak().await;
}

#[tokio::test(start_paused = true)]
async fn deleting_a_function_ends_its_start() {
    let test = TestNode::start(policy(Strategy::Adaptive), [function("a")]).await;
    let cold = test.send(call("a", "/"));
    until(|| test.runtime.processes().len() == 1).await;
    test.node.remove("test/a");
    assert!(matches!(error(cold).await, CallError::UnknownFunction(_)));
    until(|| test.runtime.is_empty()).await;
    assert_eq!(test.demand().tally.starts, 0);
    test.assert_no_leak().await;
}
