use corelane_proto::{ExplainResponse, Explanation, Obstacle, Stage, Timings};

use super::records::Records;
use super::text::describe;

const SECOND: u64 = 1_000_000;

/// Ten seconds in all.
fn call(queue_micros: u64) -> Explanation {
    Explanation {
        stage: Stage::Ended.into(),
        status: Some(200),
        total_micros: 10 * SECOND,
        timings: Some(Timings {
            queue_micros,
            run_micros: 10 * SECOND - queue_micros,
            ..Timings::default()
        }),
        ran_here: true,
        ..Explanation::default()
    }
}

fn told<const N: usize>(by_node: [(&str, Explanation); N]) -> String {
    let answers = by_node.map(|(node, call)| ExplainResponse {
        node: node.to_owned(),
        call: Some(call),
        remembered_micros: 0,
    });
    describe("id", &Records::new(&answers).expect("a node knows it"))
}

#[test]
fn a_move_is_pieced_together_from_all_nodes() {
    let (mut origin, mut taker) = (call(3 * SECOND), call(3 * SECOND));
    (origin.ran_here, origin.moved_to) = (false, "10.0.0.2:7070".to_owned());
    (origin.moved_after_micros, taker.from_peer_after_micros) = (2 * SECOND, Some(2 * SECOND));
    let refuser = Explanation {
        from_peer_after_micros: Some(SECOND),
        error_message: "it is full".to_owned(),
        ..Explanation::default()
    };
    let text = told([("a", taker), ("b", refuser), ("c", origin)]);
    for part in [
        "status 200 after 10.0 s on a",
        "before its move    2.00 s   20%",
        "queue              1.00 s   10%",
        "After 2.00 s it was handed to a.",
        "b sent it back: it is full.",
    ] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[test]
fn advice_is_only_for_a_part_that_mattered() {
    let advice = |queue| {
        let mut call = call(queue);
        call.push_obstacles(Obstacle::MaxSandboxes);
        told([("a", call)])
    };
    assert!(advice(2 * SECOND).contains("Raise the Function's maxSandboxes"));
    assert!(advice(SECOND / 2).contains("the time went into the function"));
}
