//! Callers that leave, and calls that run on without them.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::{ProptestConfig, any, proptest};

use crate::model::{TICK, Work, World, adaptive};

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..corelane_fuzz::seeded!() })]

    #[test]
    fn at_twice_capacity_the_core_works_for_callers_that_are_still_there(
        ticks in 4..40_u64,
        patience in 4..20_u64,
        functions in 1..4_usize,
        tells_deadline in any::<bool>(),
    ) {
        let (length, calls) = (2 * ticks * TICK, 400);
        let mut world = World::new(adaptive(1));
        let functions: Vec<_> = (0..functions).map(|_| world.known(0, Work(0, length))).collect();
        let (mut callers, mut answered) = (BTreeMap::new(), 0);
        for index in 0..calls {
            let call = world.send(functions[index % functions.len()], Work(0, length));
            let deadline = world.node.now + Duration::from_millis(patience * length);
            if tells_deadline {
                world.node.scheduler.set_deadline(call, deadline);
            }
            callers.insert(call, deadline);
            for _ in 0..ticks {
                world.run(TICK);
                answered += callers.extract_if(.., |call, _| world.is_over(*call)).count();
                let now = world.node.now;
                for (call, _) in callers.extract_if(.., |_, deadline| *deadline <= now) {
                    world.abandon(call);
                }
            }
        }
        assert!(answered >= calls / 2 * 8 / 10, "{answered} of {calls}");
    }
}

#[test]
fn an_abandoned_call_yields_to_longer_ones_and_does_not_starve() {
    let mut world = World::new(adaptive(1));
    let (payment, other) = (world.known(0, Work(0, 500)), world.known(0, Work(0, 1000)));
    let abandoned = world.send(payment, Work(0, 500));
    let mut wanted = world.send(other, Work(0, 1000));
    world.abandon(abandoned);
    assert!(world.response(wanted) < 1100);
    while !world.is_over(abandoned) {
        wanted = world.send(other, Work(0, 1000));
        world.response(wanted);
    }
    assert!(world.response(abandoned) < 15_000);
}
