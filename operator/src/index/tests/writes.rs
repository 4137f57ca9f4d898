use serde_json::json;

use super::world::{World, function, with_env};

fn with_functions(count: usize) -> World {
    let mut world = World::with_agents(&["a", "b"]);
    world.set_policy("default", Some(json!({})));
    (0..count).for_each(|i| world.apply(&format!("f{i}"), json!({})));
    world.wait(60);
    world
}

#[test]
fn one_edit_is_one_write_and_one_function_for_each_agent() {
    let mut world = with_functions(40);
    let counts = |world: &World| {
        [
            world.writes,
            world.agents["a"].received,
            world.agents["b"].received,
        ]
    };
    let before = counts(&world);
    world.apply("f7", json!({"timeout": "5s"}));
    world.wait(60);
    assert_eq!(counts(&world), before.map(|count| count + 1));
}

#[test]
fn idleness_and_restarts_write_nothing() {
    let mut world = with_functions(20);
    world.apply("f1", with_env("BROKEN"));
    world.wait(60);
    let before = world.writes;
    world.wait(3600);
    world.restart_operator();
    world.wait(3600);
    assert_eq!(world.writes, before);
}

#[test]
fn a_count_that_keeps_changing_is_written_every_five_seconds() {
    let mut world = with_functions(1);
    let before = world.writes;
    for warm in 1..=20 {
        world
            .agent("a")
            .reports
            .get_mut("ns/f0")
            .unwrap()
            .warm_sandboxes = warm;
        world.report("a");
        world.wait(1);
    }
    assert_eq!(world.writes - before, 5);
    assert_eq!(world.status(&function("f0"))["warmSandboxes"], 20);
}

#[test]
fn a_refused_write_is_retried_with_back_off() {
    let mut world = World::with_agents(&["a"]);
    world.refuses_writes = true;
    world.apply("f", json!({}));
    world.wait(62);
    assert_eq!(world.writes, 6);
    world.refuses_writes = false;
    world.wait(60);
    assert_eq!((world.ready("f"), world.saved.len()), ("Started", 1));
}

#[test]
fn agents_are_missed_only_after_a_grace() {
    let mut world = with_functions(1);
    world.leave("a");
    world.leave("b");
    world.wait(10);
    assert_eq!(world.ready("f0"), "Started");
    world.wait(10);
    assert_eq!(world.ready("f0"), "NoAgents");
}

#[test]
fn a_saved_revision_without_a_function_is_forgotten() {
    let mut world = with_functions(1);
    let saved = world.saved.clone();
    world.delete("f0");
    assert!(world.saved.is_empty());
    world.saved = saved;
    world.restart_operator();
    assert!(world.saved.is_empty());
}
