use corelane_model::{FunctionReport, NodePolicy, NodeReport, Revision, Rollout};
use serde_json::json;

use super::{policy, rollout};

#[test]
fn a_policy_of_a_newer_release_keeps_its_limits() {
    let newer =
        json!({"strategy": "Psychic", "maxCalls": 7, "gpus": {"share": 1}, "egress": {"x": 1}});
    let expected = NodePolicy {
        max_calls: 7,
        ..NodePolicy::default()
    };
    assert_eq!(policy(newer.to_string().as_bytes()).unwrap(), expected);
}

#[test]
fn a_revision_is_left_out_only_if_it_cannot_be_run() {
    let known = Rollout {
        stable: Some(Revision::default()),
        candidate: Some(Revision::default()),
    };
    let mut newer = json!(known);
    newer["canary"] = json!(0.5);
    newer["stable"]["gpus"] = json!([1]);
    assert_eq!(
        rollout(newer.to_string().as_bytes()),
        (known.clone(), false)
    );

    let stable_only = Rollout {
        candidate: None,
        ..known
    };
    for protocol in [json!("Wasm"), json!({"Wasm": {"entry": "main"}})] {
        newer["candidate"]["protocol"] = protocol;
        assert_eq!(
            rollout(newer.to_string().as_bytes()),
            (stable_only.clone(), true)
        );
    }
}

#[test]
fn the_operator_can_read_the_reports_of_a_newer_agent() {
    let node = json!({"strategy": "Psychic", "gpus": 2});
    assert_eq!(
        serde_json::from_value::<NodeReport>(node).unwrap().strategy,
        "Psychic"
    );
    let failure = json!({"revision": "r", "reason": "NoGpu", "message": "", "since": 1});
    let report: FunctionReport =
        serde_json::from_value(json!({"failure": failure, "x": 1})).unwrap();
    assert_eq!(report.failure.unwrap().reason.as_str(), "NoGpu");
}
