use std::time::Duration;

use corelane_model::Strategy;
use corelane_proto::Relation;
use corelane_scheduler::{Obstacle, Prospect};
use tokio::time::Instant;

use super::Contention;
use crate::{
    common::call::CallId,
    observe::{
        recent::Record,
        timeline::{Run, Timeline},
    },
};

/// Times are in seconds: its arrival, its start and its end.
fn call(function: &str, [arrival, start, end]: [u64; 3], expected: u64) -> Record {
    let (origin, seconds) = (Instant::now(), Duration::from_secs);
    let mut timeline = Timeline::new(CallId::new(), origin + seconds(arrival));
    (timeline.function, timeline.end) = (function.into(), origin + seconds(end));
    (timeline.timings.queue, timeline.timings.run) =
        (seconds(start - arrival), seconds(end - start));
    timeline.run = Some(Run::default());
    timeline.prospect = Some(Prospect {
        strategy: Strategy::Sept,
        expected: Some(seconds(expected)),
        priority: seconds(expected),
        obstacles: [Some(Obstacle::Cores), None, None],
        ..Prospect::default()
    });
    Record::new(&timeline, origin)
}

fn relations(subject: &Record, other: &Record) -> Vec<Relation> {
    let mut contention = Contention::new(subject, Default::default());
    contention.add(other);
    contention.finish().iter().map(|it| it.relation()).collect()
}

#[test]
fn calls_are_sorted_by_when_they_began_and_how_they_ranked() {
    let subject = call("a/f", [10, 20, 30], 5);
    for (times, expected, relation) in [
        ([1, 2, 9], 1, None),
        ([1, 2, 11], 1, Some(Relation::AlreadyBegun)),
        ([12, 13, 14], 1, Some(Relation::RankedAhead)),
        ([9, 13, 14], 5, Some(Relation::ArrivedEarlier)),
        ([12, 13, 14], 9, Some(Relation::Passed)),
        ([12, 20, 21], 1, None),
    ] {
        let found = relations(&subject, &call("b/g", times, expected));
        assert_eq!(found, Vec::from_iter(relation), "{times:?}");
    }
}

#[test]
fn a_limit_of_its_own_is_not_blamed_on_others() {
    let mut subject = call("a/f", [10, 20, 30], 5);
    for (obstacle, blamed) in [
        (Obstacle::Memory, 3),
        (Obstacle::TenantMemory, 2),
        (Obstacle::MaxSandboxes, 1),
        (Obstacle::Image, 0),
    ] {
        subject.obstacles = [None, None, Some(obstacle)];
        let others = ["a/f", "a/g", "b/f"].map(|it| call(it, [1, 2, 15], 1));
        let found = others.iter().flat_map(|it| relations(&subject, it));
        assert_eq!(found.count(), blamed, "{obstacle:?}");
    }
}

#[test]
fn a_call_that_ends_during_the_survey_counts_once() {
    let (subject, other) = (call("a/f", [10, 20, 30], 5), call("b/g", [1, 2, 40], 1));
    let mut contention = Contention::new(&subject, Default::default());
    contention.add_unended(&other);
    contention.add(&other);
    assert_eq!(contention.finish()[0].calls, 1);
}
