use std::{
    iter,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Wake, Waker},
};

use futures::FutureExt;
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::common::limits::SMALL_BYTES;

const MIB: usize = 1 << 20;

/// An upload that is polled only once it has been woken, so that a lost wake-up shows.
struct Arriving {
    reserving: Option<Pin<Box<dyn Future<Output = Charge>>>>,
    room: Option<Charge>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Arriving {
    fn new(buffers: &Buffers, function: &str, mib: usize) -> Self {
        let mut charge = buffers.upload(function);
        let mut upload = Self {
            reserving: Some(Box::pin(async move {
                charge.reserve(mib * MIB).await;
                charge
            })),
            room: None,
            woken: Arc::new(Woken(true.into())),
        };
        upload.has_room();
        upload
    }

    fn has_room(&mut self) -> bool {
        if let Some(reserving) = &mut self.reserving
            && self.woken.0.swap(false, Relaxed)
        {
            let waker = Waker::from(self.woken.clone());
            let poll = reserving.poll_unpin(&mut Context::from_waker(&waker));
            if let std::task::Poll::Ready(room) = poll {
                (self.reserving, self.room) = (None, Some(room));
            }
        }
        self.room.is_some()
    }
}

fn try_upload(buffers: &Buffers, function: &str, bytes: usize) -> Option<Charge> {
    let mut charge = buffers.upload(function);
    charge.try_reserve(bytes).then_some(charge)
}

fn fill(buffers: &Buffers, function: &str) -> Vec<Charge> {
    iter::from_fn(|| try_upload(buffers, function, MIB)).collect()
}

#[test]
fn uploads_that_fill_the_budget_cost_no_reply() {
    let buffers = Buffers::default();
    let _kept = buffers.keep("a/f", MIN_LIMIT as u64);
    assert!(try_upload(&buffers, "a/f", SMALL_BYTES).is_some());
    assert!(try_upload(&buffers, "a/f", SMALL_BYTES + 1).is_none());

    let mut reply = buffers.reply("a/f");
    reply.add(MAX_PAYLOAD_BYTES);
    assert!(!reply.is_excessive());
}

#[test]
fn each_namespace_leaves_room_for_the_next() {
    let buffers = Buffers::default();
    let held = ["a/f", "a/g", "b/f", "c/f"].map(|function| fill(&buffers, function));
    assert_eq!(held.each_ref().map(Vec::len), [96, 0, 24, 6]);
    assert!(try_upload(&buffers, "d/f", 200 << 10).is_some());
}

#[test]
fn busy_namespaces_end_up_level() {
    let buffers = Buffers::default();
    let (mut first, mut second) = (fill(&buffers, "a/f"), Vec::new());
    for _ in 0..100 {
        first.pop();
        second.extend(fill(&buffers, "b/f"));
        first.extend(fill(&buffers, "a/f"));
    }
    assert!(first.len().abs_diff(second.len()) <= 3);
}

#[test]
fn a_large_upload_gets_the_room_that_others_free_and_stops_no_small_one() {
    let buffers = Buffers::default();
    let (mut first, _second) = (fill(&buffers, "a/f"), fill(&buffers, "b/f"));
    let mut large = Arriving::new(&buffers, "c/f", 32);
    while !large.has_room() {
        assert!(try_upload(&buffers, "a/f", MIB).is_none());
        assert!(try_upload(&buffers, "d/f", MIB).is_some());
        first.pop().unwrap();
    }
}

#[test]
fn a_waiter_that_leaves_lets_the_next_in() {
    let buffers = Buffers::default();
    let _held = [("a/f", 62), ("b/f", 32)].map(|(it, mib)| buffers.keep(it, mib << 20));
    let first = Arriving::new(&buffers, "c/f", 32);
    let mut second = Arriving::new(&buffers, "b/f", 1);
    assert!(!second.has_room());
    drop(first);
    assert!(second.has_room());
}

#[test]
fn unread_replies_cost_only_their_own_namespace() {
    let buffers = Buffers::default();
    let [mut unread, mut own, mut other] = ["a/f", "a/g", "b/f"].map(|it| buffers.reply(it));
    unread.add(96 * MIB);
    other.add(MIB);
    assert!(other.may_read_ahead());
    other.add(19 * MIB);
    own.add(MIB);
    assert!(own.is_excessive() && !own.may_read_ahead());
    assert!(!other.is_excessive());
}

#[test]
fn stalled_streams_of_any_number_of_namespaces_leave_room_for_the_largest_reply() {
    let buffers = Buffers::default();
    buffers.follow_queue(512 << 20, Duration::ZERO);
    let stall = |namespace| {
        let mut stream = buffers.reply(&format!("{namespace}/f"));
        while stream.may_read_ahead() {
            stream.add(SMALL_BYTES);
        }
        stream
    };
    let _streams: Vec<_> = (0..50).map(stall).collect();
    let mut whole = buffers.reply("other/f");
    whole.add(MAX_PAYLOAD_BYTES);
    assert!(!whole.is_excessive());
}

proptest! {
    #[test]
    fn every_upload_gets_its_turn_within_the_limit(
        steps in vec((0..4, 1..=32usize, any::<Option<prop::sample::Index>>()), 0..80),
    ) {
        let (buffers, mut uploads) = (Buffers::default(), Vec::new());
        let settle = |uploads: &mut Vec<Arriving>| {
            for _ in 0..uploads.len() {
                uploads.iter_mut().for_each(|it| _ = it.has_room());
            }
            uploads.iter().flat_map(|it| &it.room).map(Charge::bytes).sum::<usize>()
        };
        for (namespace, mib, leaving) in steps {
            uploads.push(Arriving::new(&buffers, &format!("{namespace}/f"), mib));
            if let Some(leaving) = leaving {
                uploads.remove(leaving.index(uploads.len()));
            }
            prop_assert!(settle(&mut uploads) <= MIN_LIMIT);
        }
        while !uploads.is_empty() {
            prop_assert!((1..=MIN_LIMIT).contains(&settle(&mut uploads)));
            uploads.retain(|it| it.room.is_none());
        }
        prop_assert_eq!(fill(&buffers, "0/f").len(), 96);
    }
}
