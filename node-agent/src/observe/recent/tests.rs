use std::time::Duration;

use tokio::time::Instant;

use super::{Category, KEPT_OTHERS, RecentCalls, Record, deletions::KEPT_DELETIONS};
use crate::{
    common::call::CallId,
    observe::timeline::{Run, Timeline},
};

fn push(recent: &RecentCalls, origin: Instant, second: usize, ran: bool) {
    let arrival = origin + Duration::from_secs(second as u64);
    let mut timeline = Timeline::new(CallId::new(), arrival);
    timeline.run = ran.then(Run::default);
    recent.push(&timeline, origin);
}

#[test]
fn a_record_is_small() {
    assert!(size_of::<Record>() <= 128, "{}", size_of::<Record>());
}

#[tokio::test]
async fn refusals_push_out_only_refusals() {
    let (recent, origin) = (RecentCalls::default(), Instant::now());
    push(&recent, origin, 0, true);
    (0..KEPT_OTHERS + 3).for_each(|second| push(&recent, origin, second, false));

    let (mut runs, mut others) = (0, Vec::new());
    recent.read(Category::Runs, |_| runs += 1).await;
    let note = |record: &Record| others.push(record.arrival().as_secs() as usize);
    recent.read(Category::Others, note).await;
    assert_eq!(runs, 1);
    assert!(others.into_iter().eq(3..KEPT_OTHERS + 3));
    assert_eq!(recent.horizon(Category::Runs), Duration::ZERO);
    assert_eq!(recent.horizon(Category::Others), Duration::from_secs(2));
}

#[tokio::test]
async fn a_reader_that_is_overtaken_sees_no_record_twice() {
    let (recent, origin) = (RecentCalls::default(), Instant::now());
    (0..KEPT_OTHERS).for_each(|second| push(&recent, origin, second, false));

    let mut seen = Vec::new();
    let reading = recent.read(Category::Others, |it| {
        seen.push(it.arrival().as_secs() as usize)
    });
    let writing = async {
        (KEPT_OTHERS..KEPT_OTHERS + 2000).for_each(|it| push(&recent, origin, it, false));
    };
    futures::join!(reading, writing);
    assert!(
        seen.into_iter()
            .eq((0..super::STRIDE).chain(2000..KEPT_OTHERS))
    );
}

#[test]
fn calls_from_before_a_deletion_stay_hidden_however_many_follow() {
    let (recent, origin, seconds) = (RecentCalls::default(), Instant::now(), Duration::from_secs);
    let is_hidden = |function: &str, arrival| {
        let mut timeline = Timeline::new(CallId::new(), origin + seconds(arrival));
        (timeline.function, timeline.end) = (function.into(), origin + seconds(1_000_000));
        recent.deletions().hide(&Record::new(&timeline, origin))
    };
    recent.note_deleted("a/f", seconds(5));
    assert!(is_hidden("a/f", 4) && !is_hidden("a/f", 6) && !is_hidden("a/g", 4));

    let last = 3 * KEPT_DELETIONS as u64;
    (10..=last).for_each(|it| recent.note_deleted(&format!("b/{it}"), seconds(it)));
    assert!(is_hidden("a/f", 4));
    assert!((10..=last).all(|it| is_hidden(&format!("b/{it}"), it - 1)));
    assert!(!is_hidden("a/g", last - KEPT_DELETIONS as u64 / 2));
}
