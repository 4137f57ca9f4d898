//! What a full queue refuses.

use corelane_model::Strategy as Policy;
use corelane_scheduler::{CallKey, Config, Refusal, Request, RevisionId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Node, config};

const MILLIS: [u64; 4] = [10, 50, 300, 2000];

/// A node with room for one sandbox, which a call holds, and a function for each of `MILLIS`.
fn stuck(config: Config, tenants: [u64; 4]) -> (Node, [RevisionId; 4]) {
    let mut node = Node::new(config);
    let functions = [0, 1, 2, 3].map(|index| {
        let function = node.add_to(tenants[index], 1);
        node.serve(function, MILLIS[index]);
        function
    });
    let gate = node.add_to(9, 1);
    node.send(gate);
    (node, functions)
}

fn weighing(queued_bytes: u64) -> Request {
    Request {
        queued_bytes,
        ..Request::default()
    }
}

fn holding(strategy: Policy, max_calls: usize) -> Config {
    Config {
        max_calls,
        ..config(strategy, 1, 1)
    }
}

#[test]
fn a_burst_to_an_unseen_function_displaces_no_short_call_and_one_call_displaces_a_long_one() {
    for strategy in Policy::ALL {
        let (mut node, [short, _, medium, _]) = stuck(holding(strategy, 3), [0; 4]);
        let (bursting, single) = (node.add(1, 0), node.add(1, 0));
        let burst = [(); 3].map(|()| node.send(bursting));
        let calls = [short, medium, single].map(|it| node.send(it));
        let full = Some(Refusal::QueueFull);
        assert_eq!(
            burst.map(|it| node.refusal(it)),
            [None, full, full],
            "{strategy}"
        );
        assert_eq!(
            calls.map(|it| node.refusal(it)),
            [None, full, None],
            "{strategy}"
        );
    }
}

#[test]
fn adaptive_sheds_a_functions_long_calls_for_its_short_ones() {
    let mut node = Node::new(holding(Policy::Adaptive, 1));
    let function = node.add(1, 0);
    let [quick, slow] = [1, 2].map(|route| Request {
        route,
        ..Request::default()
    });
    for (request, millis) in [(quick, 10), (slow, 2000)] {
        let call = node.request(function, request);
        node.settle();
        node.wait(millis);
        node.finish(call, true);
    }
    let calls = [slow, slow, quick].map(|it| node.request(function, it));
    assert_eq!(
        calls.map(|it| node.refusal(it)),
        [None, Some(Refusal::QueueFull), None]
    );
}

#[test]
fn bytes_are_taken_from_long_calls_but_not_for_a_payload_that_costs_more() {
    for strategy in Policy::ALL {
        let config = Config {
            max_bytes: 1000,
            ..holding(strategy, 99)
        };
        let (mut node, [short, _, _, long]) = stuck(config, [0; 4]);
        let sent = [
            (long, 3),
            (long, 600),
            (short, 1001),
            (short, 500),
            (short, 497),
            (short, 2),
        ];
        let calls = sent.map(|(function, bytes)| node.request(function, weighing(bytes)));
        let refused = calls.map(|it| node.refusal(it) == Some(Refusal::QueueBytes));
        assert_eq!(
            refused,
            [true, true, true, false, false, false],
            "{strategy}"
        );

        let (mut node, [short, _, _, long]) = stuck(config, [0; 4]);
        let calls = [(long, 3), (short, 999)].map(|(it, bytes)| node.request(it, weighing(bytes)));
        assert_eq!(
            calls.map(|it| node.refusal(it).is_some()),
            [false, true],
            "{strategy}"
        );
    }
}

#[test]
fn a_lower_limit_sheds_one_call_for_each_arrival() {
    let (mut node, [short, _, _, long]) = stuck(holding(Policy::Fc, 9), [0; 4]);
    (0..9).for_each(|_| _ = node.send(long));
    node.configure(holding(Policy::Fc, 2));
    let call = node.send(short);
    assert_eq!((node.refusal(call), node.waiting.len()), (None, 9));
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    /// Against a plain model of the rule.
    #[test]
    fn the_costliest_call_of_the_fullest_tenant_is_shed(
        strategy in select(&Policy::ALL),
        max_calls in 1..12_usize,
        percent in prop_oneof![Just(100), 1..100_u8],
        tenants in prop_oneof![Just([0; 4]), proptest::array::uniform4(0..3_u64)],
        arrivals in vec(0..4_usize, 1..60),
    ) {
        let config = Config { tenant_queue_percent: percent, ..holding(strategy, max_calls) };
        let (mut node, functions) = stuck(config, tenants);
        let share = (max_calls * usize::from(percent)).div_ceil(100);
        // Each queued call's function, and its number in the order of arrival.
        let mut queue: Vec<(usize, usize, CallKey)> = Vec::new();
        for (serial, index) in arrivals.into_iter().enumerate() {
            queue.push((index, serial, node.send(functions[index])));
            let held = |of: usize| queue.iter().filter(|it| tenants[it.0] == tenants[of]).count();
            let shed = if percent < 100 && held(index) > share {
                let own = queue.iter().filter(|it| tenants[it.0] == tenants[index]);
                own.max().map(|it| (it.2, Refusal::QueueShare))
            } else if queue.len() > max_calls {
                let costliest = queue.iter().max_by_key(|&&it| (held(it.0), it));
                costliest.map(|it| (it.2, Refusal::QueueFull))
            } else {
                None
            };
            if let Some((call, refusal)) = shed {
                prop_assert_eq!(node.refusal(call), Some(refusal));
                queue.retain(|it| it.2 != call);
            }
            prop_assert_eq!(node.waiting.len(), queue.len());
        }
    }
}
