use proptest::prelude::*;

use super::world::{World, is_broken, with_env, with_secret};
use crate::index::{deployments::Deployments, messages::Deployment};

const NAMES: [&str; 2] = ["f", "g"];
const NODES: [&str; 3] = ["a", "b", "c"];
const VARIABLES: [&str; 3] = ["ONE", "TWO", "BROKEN"];

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_broken_revision_never_displaces_a_working_one(
        steps in prop::collection::vec((0..10, 0..2usize, 0..3usize), 0..40),
    ) {
        let mut world = World::with_agents(&NODES[..1]);
        let mut has_worked = [None; 2];
        for (step, f, i) in steps {
            match step {
                0 | 1 => world.apply(NAMES[f], with_env(VARIABLES[i])),
                2 => world.apply(NAMES[f], with_secret()),
                3 => world.set_secret(Some(VARIABLES[i])),
                4 => world.set_secret(None),
                5 => world.delete(NAMES[f]),
                6 => world.join(NODES[i], &[]),
                7 => world.leave(NODES[i]),
                8 => world.restart_operator(),
                _ => world.wait(20),
            }
            match step {
                0..=2 => drop(has_worked[f].get_or_insert(false)),
                5 => has_worked[f] = None,
                _ => {}
            }
            for (name, has_worked) in NAMES.into_iter().zip(&mut has_worked) {
                *has_worked = has_worked.map(|before| before || world.ready(name) == "Started");
                for node in world.agents.keys() {
                    let stable = world.stable(node, name);
                    match has_worked {
                        Some(true) => prop_assert!(stable.is_some_and(|it| !is_broken(it))),
                        Some(false) => {}
                        None => prop_assert!(stable.is_none()),
                    }
                    // No agent has missed a change.
                    let key = format!("ns/{name}");
                    let index = &world.index;
                    let deployments = Deployments::new(&index.functions, &index.trials, &index.tokens, &index.peers);
                    let due = deployments.get(&key.as_str().into(), node, &Default::default());
                    let says_something = |it: &&Deployment| it.stable.is_some() || it.candidate.is_some();
                    let has = world.agents[node].functions.get(&*key);
                    prop_assert_eq!(has.filter(says_something), due.as_ref().filter(says_something));
                }
            }
        }

        NAMES.into_iter().for_each(|name| world.delete(name));
        world.wait(600);
        prop_assert!(world.saved.is_empty() && world.index.functions.holds_no_source());
        prop_assert!(world.index.trials.is_empty());
        prop_assert_eq!(world.index.poll_timeout(), None);
    }
}
