use corelane_proto::control::Membership;
use serde_json::json;

use super::world::{World, with_secret};
use crate::index::{Event, NodeInfo, messages::Deployment};

fn set_ready(world: &mut World, nodes: &[&str]) {
    let agent = |node: &&str| {
        (
            (*node).into(),
            ([10, 0, 0, node.as_bytes()[0]], 7070).into(),
        )
    };
    let agents = nodes.iter().map(agent).collect();
    world.handle(Event::Agents("slice".into(), Some(agents)));
}

/// Since it was last asked: `+peer`, `!peer` for a closed one, and `-peer`.
fn changes(world: &mut World, node: &str) -> Vec<String> {
    let words = |it: Membership| {
        let peers = it.peers.into_iter();
        let peers =
            peers.map(|(name, peer)| format!("{}{name}", if peer.closed { '!' } else { '+' }));
        let gone = it.gone.into_iter().map(|name| format!("-{name}"));
        peers
            .chain(gone)
            .chain(it.leaving.then(|| "leaving".to_owned()))
    };
    let mut changes: Vec<_> = world
        .agent(node)
        .memberships
        .drain(..)
        .flat_map(words)
        .collect();
    changes.sort();
    changes
}

#[test]
fn an_agent_hears_only_what_changes_among_the_others() {
    let mut world = World::with_agents(&["a", "b", "c"]);
    set_ready(&mut world, &["a", "b"]);
    assert_eq!(changes(&mut world, "a"), ["+b"]);
    set_ready(&mut world, &["b", "c"]);
    assert_eq!(changes(&mut world, "a"), ["+c"]);
    set_ready(&mut world, &["a", "c"]);
    assert_eq!(changes(&mut world, "a"), ["-b"]);
    set_ready(&mut world, &["c"]);
    assert!(world.agent("a").memberships.is_empty());
}

#[test]
fn a_leaving_node_and_one_without_spill_over_are_closed() {
    let mut world = World::with_agents(&["a", "b"]);
    world.join("c", &[("pool", "alone")]);
    set_ready(&mut world, &["a", "b", "c"]);
    assert_eq!(changes(&mut world, "a"), ["+b", "+c"]);
    changes(&mut world, "b");

    let cordoned = NodeInfo {
        labels: Default::default(),
        is_leaving: true,
    };
    world.handle(Event::Node("b".into(), Some(cordoned)));
    assert_eq!(changes(&mut world, "b"), ["leaving"]);
    let alone = json!({"nodeSelector": {"pool": "alone"}, "spillOver": false});
    world.set_policy("alone", Some(alone));
    assert_eq!(changes(&mut world, "a"), ["!b", "!c"]);
}

#[test]
fn a_node_knows_only_the_way_to_a_function_of_another_pool() {
    let mut world = World::with_agents(&["a"]);
    world.join("b", &[("pool", "own")]);
    let mut own = json!({"nodeSelector": {"pool": "own"}});
    world.set_policy("own", Some(own.clone()));
    world.set_policy("default", Some(json!({"namespaces": ["other"]})));
    world.set_secret(Some("KEY"));
    world.apply("f", with_secret());
    let way = Deployment {
        pools: vec!["own".into()],
        ..Deployment::default()
    };
    assert_eq!(world.agent("a").routes["ns/f"], way);
    assert!(world.agent("a").functions.is_empty() && world.agent("b").routes.is_empty());

    own["spillOver"] = false.into();
    world.set_policy("own", Some(own));
    assert!(world.agent("a").routes.is_empty());
}
