use serde_json::{Value, json};

use super::world::World;
use crate::index::{Endpoints, Event, Target};

fn history(world: &World, node: &str) -> usize {
    world.agents[node].policy.as_ref().unwrap().history_size
}

fn conditions<'a>(world: &'a World, name: &str) -> &'a Value {
    &world.status(&Target::Policy(name.into()))["conditions"]
}

#[test]
fn most_labels_win_then_any_but_default_then_the_first_by_name() {
    let mut world = World::with_agents(&["plain"]);
    world.join("gpu", &[("pool", "gpu")]);
    let gpu = json!({"pool": "gpu"});
    for (name, selector, size, expected) in [
        ("default", json!({}), 1, [1, 1]),
        ("zonal", json!({}), 2, [2, 2]),
        ("y", gpu.clone(), 3, [2, 3]),
        ("x", gpu, 4, [2, 4]),
        ("a", json!({}), 5, [5, 4]),
    ] {
        world.set_policy(
            name,
            Some(json!({"nodeSelector": selector, "historySize": size})),
        );
        assert_eq!([history(&world, "plain"), history(&world, "gpu")], expected);
    }
    world.wait(5);
    let overlap = conditions(&world, "y")[1]["message"].as_str().unwrap();
    assert!(
        overlap.starts_with("x wins over y on gpu. The policy with"),
        "{overlap}"
    );
    assert_eq!(conditions(&world, "y")[0]["reason"], "NoNodes");
    assert_eq!(world.status(&Target::Policy("x".into()))["cores"], 2);
}

#[test]
fn an_unreadable_policy_keeps_its_last_spec_and_none_means_the_defaults() {
    let mut world = World::with_agents(&["a"]);
    world.set_policy("default", Some(json!({"historySize": 3})));
    world.set_policy("default", Some(json!({"historySize": "many"})));
    assert_eq!(conditions(&world, "default")[0]["reason"], "InvalidSpec");
    assert_eq!(history(&world, "a"), 3);
    world.set_policy("default", None);
    assert_eq!(history(&world, "a"), 10);
}

#[test]
fn a_service_opens_its_cluster_ip_or_else_its_endpoints() {
    let mut world = World::with_agents(&["a"]);
    let allow = json!([{"service": {"namespace": "db", "name": "pg"}}]);
    world.set_policy("default", Some(json!({"egress": {"allow": allow}})));
    let mut allowed_after = |event| {
        world.handle(event);
        let allow = &world.agents["a"].policy.as_ref().unwrap().egress.allow;
        json!(Vec::from_iter(allow.iter().flat_map(|it| &it.ranges)))
    };
    let service = |ips| Event::Service("db/pg".into(), ips);
    let slice = |service: &str, ip: &str| {
        let endpoints = Endpoints {
            service: service.into(),
            addresses: vec![ip.parse().unwrap()],
        };
        Event::Endpoints("db/slice".into(), Some(endpoints))
    };
    let cluster_ip = vec!["10.96.0.5".parse().unwrap()];
    assert_eq!(
        allowed_after(service(Some(cluster_ip))),
        json!(["10.96.0.5/32"])
    );
    assert_eq!(allowed_after(service(Some(vec![]))), json!([]));
    assert_eq!(
        allowed_after(slice("db/pg", "10.1.0.7")),
        json!(["10.1.0.7/32"])
    );
    assert_eq!(allowed_after(slice("db/other", "10.1.0.7")), json!([]));
}

#[test]
fn the_agent_of_a_deleted_node_is_hung_up_on() {
    let mut world = World::with_agents(&["a"]);
    world.handle(Event::Node("a".into(), None));
    assert!(world.agents.is_empty());
}
