use corelane_crds::{SourceKind, SourceRef};
use corelane_model::{Failure, Reason};
use serde_json::json;

use super::world::{World, function, with_env, with_secret};
use crate::index::{Event, Task};

fn started_on(world: &World) -> Vec<&str> {
    let started = world
        .agents
        .iter()
        .filter(|(_, it)| it.reports.values().any(|it| it.started));
    started.map(|(node, _)| &**node).collect()
}

#[test]
fn one_agent_tries_a_revision_and_all_get_it() {
    let mut world = World::with_agents(&["a", "b", "c"]);
    world.apply("f", json!({}));
    assert_eq!(
        (world.ready("f"), started_on(&world)),
        ("Started", vec!["a"])
    );
    for node in ["a", "b", "c"] {
        assert_eq!(world.stable(node, "f").unwrap().image, "app@sha256:1");
        assert_eq!(world.agents[node].candidates(), 0);
    }
}

#[test]
fn a_broken_revision_is_tried_on_three_nodes_and_reaches_no_other() {
    let mut world = World::with_agents(&["a", "b", "c", "d"]);
    world.apply("f", with_env("GOOD"));
    let received = world.agents["d"].received;
    world.apply("f", with_env("BROKEN"));
    assert_eq!(world.ready("f"), "StartFailed");
    assert_eq!(
        world.status(&function("f"))["conditions"][1]["status"],
        "True"
    );
    assert_eq!(
        world
            .agents
            .values()
            .map(|it| it.candidates())
            .collect::<Vec<_>>(),
        [1, 1, 1, 0]
    );
    assert_eq!(world.agents["d"].received, received);

    world.apply("f", with_env("GOOD"));
    assert_eq!(
        (
            world.ready("f"),
            world.agents["a"].candidates(),
            world.lookups
        ),
        ("Started", 0, 2)
    );
}

#[test]
fn a_trial_on_a_faulty_or_departed_node_moves_to_another() {
    let mut world = World::with_agents(&["a", "b", "c"]);
    world.agent("a").faulty = true;
    world.agent("b").stalled = true;
    world.apply("f", json!({}));
    assert_eq!(world.ready("f"), "StartFailed");
    world.leave("b");
    assert_eq!(
        (world.ready("f"), started_on(&world)),
        ("Started", vec!["c"])
    );
}

#[test]
fn a_trial_that_hangs_does_not_hold_a_revision_up() {
    let mut world = World::with_agents(&["a", "b"]);
    world.agent("a").stalled = true;
    world.apply("f", json!({}));
    assert_eq!(world.ready("f"), "Starting");
    world.wait(60);
    assert_eq!(world.ready("f"), "Started");
}

#[test]
fn a_stable_revision_that_stops_working_is_tried_again() {
    let mut world = World::with_agents(&["a"]);
    world.apply("f", json!({}));
    world.join("a", &[]);
    let failure = Failure {
        revision: world.stable("a", "f").unwrap().id.clone(),
        reason: Reason::ImagePullFailed,
        message: "gone".into(),
    };
    world.agent("a").faulty = true;
    world.agent("a").reports.get_mut("ns/f").unwrap().failure = Some(failure);
    world.report("a");
    assert_eq!(world.ready("f"), "StartFailed");
    world.join("b", &[]);
    assert_eq!(world.ready("f"), "Started");
}

#[test]
fn trials_are_rationed_and_an_edit_goes_first() {
    let mut world = World::with_agents(&["a"]);
    world.apply("old", json!({}));
    world.agent("a").stalled = true;
    (0..60).for_each(|i| world.apply(&format!("new-{i}"), json!({})));
    world.apply("old", with_env("EDIT"));
    assert_eq!(world.agents["a"].candidates(), 16);
    assert!(world.stable("a", "new-59").is_some());

    world.wait(30);
    assert_eq!(world.agents["a"].candidates(), 32);
    assert!(world.agents["a"].functions["ns/old"].candidate.is_some());
}

#[test]
fn a_mass_rollout_holds_up_neither_another_namespace_nor_a_warm_function() {
    let mut world = World::with_agents(&["a"]);
    let names: Vec<_> = (0..60).map(|i| format!("f-{i}")).collect();
    let all = || names.iter().map(|it| &**it).chain(["other/f"]);
    all().for_each(|name| world.apply(name, json!({})));
    world.agent("a").stalled = true;
    all().for_each(|name| world.apply(name, with_env("EDIT")));
    let is_tried = |world: &World, key: &str| world.agents["a"].functions[key].candidate.is_some();
    assert!(is_tried(&world, "other/f") && !is_tried(&world, "ns/f-30"));

    warm(&mut world, "a", "ns/f-30");
    assert!(is_tried(&world, "ns/f-30"));
    assert_eq!(world.agents["a"].candidates(), 18);
}

#[test]
fn a_node_that_gets_calls_does_not_wait_for_trials_on_nodes_that_get_none() {
    let mut world = World::with_agents(&["a", "b", "c", "d"]);
    world.apply("f", json!({}));
    for node in ["a", "b", "c"] {
        world.agent(node).stalled = true;
    }
    world.apply("f", with_env("EDIT"));
    world.wait(200);
    assert_eq!(world.ready("f"), "Starting");
    warm(&mut world, "d", "ns/f");
    assert_eq!(world.ready("f"), "Started");
}

fn warm(world: &mut World, node: &str, key: &str) {
    world
        .agent(node)
        .reports
        .get_mut(key)
        .unwrap()
        .warm_sandboxes = 1;
    world.report(node);
}

#[test]
fn a_tag_is_looked_up_once_for_each_revision() {
    let mut world = World::with_agents(&["a"]);
    world.apply("f", json!({}));
    world.digest = Some("sha256:2");
    world.apply("f", json!({"minWarm": 2}));
    world.restart_operator();
    let stable = world.stable("a", "f").unwrap();
    assert_eq!(
        (&*stable.image, stable.min_warm, world.lookups),
        ("app@sha256:1", 2, 1)
    );

    world.apply("f", with_env("EDIT"));
    assert_eq!(world.stable("a", "f").unwrap().image, "app@sha256:2");
}

#[test]
fn a_registry_that_is_down_is_asked_less_and_less() {
    let mut world = World::with_agents(&["a"]);
    world.digest = None;
    world.apply("f", json!({}));
    world.wait(600);
    assert_eq!((world.ready("f"), world.lookups), ("ImagePullFailed", 10));
    world.digest = Some("sha256:1");
    world.wait(300);
    assert_eq!(world.ready("f"), "Started");
}

#[test]
fn a_lookup_lasts_only_while_its_answer_is_wanted() {
    let mut world = World::with_agents(&["a"]);
    world.apply("f", json!({}));
    world.hanging = Some([].into());
    let asked = |world: &World| Vec::from_iter(world.hanging.clone().unwrap().into_values());
    let ends: [fn(&mut World); 4] = [
        |world| world.apply("f", json!({})),
        |world| world.apply("f", json!({"memory": "lots"})),
        |world| world.delete("f"),
        |world| world.set_policy("default", Some(json!({"namespaces": []}))),
    ];
    for end in ends {
        world.apply("f", json!({"image": "slow"}));
        world.apply("f", json!({"image": "slow", "minWarm": 1}));
        assert_eq!(asked(&world), ["slow"]);
        end(&mut world);
        assert!(asked(&world).is_empty());
    }
}

#[test]
fn a_missing_secret_or_a_bad_spec_leaves_the_last_revision_serving() {
    let mut world = World::with_agents(&["a"]);
    world.set_secret(Some("KEY"));
    world.apply("f", with_secret());
    world.set_secret(None);
    assert_eq!(world.ready("f"), "InvalidReference");
    for spec in [json!({"memory": "lots"}), json!({"image": "oci:/etc"})] {
        world.apply("f", spec);
        assert_eq!(world.ready("f"), "InvalidSpec");
    }
    assert!(world.stable("a", "f").unwrap().env.contains_key("KEY"));
}

#[test]
fn a_secret_that_changes_while_it_is_read_is_read_again() {
    let mut world = World::with_agents(&[]);
    world.apply("f", with_secret());
    let name = SourceRef::new(SourceKind::Secret, "ns", "s");
    let mut fetches = |event| {
        world.index.handle(Default::default(), event);
        let tasks = std::iter::from_fn(|| world.index.poll_task());
        tasks.filter(|task| matches!(task, Task::Fetch(_))).count()
    };
    assert_eq!(fetches(Event::SourceChanged(name.clone())), 1);
    assert_eq!(fetches(Event::SourceChanged(name.clone())), 0);
    assert_eq!(fetches(Event::Fetched(name.clone(), None)), 1);
    assert_eq!(fetches(Event::Fetched(name, None)), 0);
    let unused = SourceRef::new(SourceKind::Secret, "ns", "unused");
    assert_eq!(fetches(Event::SourceChanged(unused)), 0);
}

#[test]
fn a_reason_that_only_a_newer_agent_knows_reaches_the_status() {
    let mut world = World::with_agents(&["a"]);
    world.agent("a").stalled = true;
    world.apply("f", json!({}));
    let candidate = world.agents["a"].functions["ns/f"].candidate.as_ref();
    let failure = json!({"revision": candidate.unwrap().id, "reason": "NoGpu", "message": ""});
    let report = world.agent("a").reports.get_mut("ns/f").unwrap();
    report.failure = serde_json::from_value(failure).unwrap();
    world.report("a");
    assert_eq!(world.ready("f"), "NoGpu");
}
