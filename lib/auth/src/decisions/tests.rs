use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    cache::{CAPACITY, Cache, Caller, Key, Kind},
    rate_limit::Buckets,
    tenant,
};

fn caller(cache: &mut Cache, account: &str, token: usize) -> Arc<Caller> {
    let name = format!("system:serviceaccount:{account}");
    let key = Key::of(&[name.as_bytes(), &token.to_le_bytes()]);
    let caller = Arc::new(Caller {
        key,
        rate_limit: cache.buckets.of(tenant(&name), &name),
        name,
        expires: u64::MAX,
        user: Mutex::default(),
    });
    cache.add(key, caller.clone(), Kind::Identity);
    caller
}

fn decide(cache: &mut Cache, caller: &Arc<Caller>, name: usize, granted: bool) -> Key {
    let key = Key::of(&[caller.key.as_ref(), &name.to_le_bytes()]);
    let slot = cache.add(key, caller.clone(), Kind::Right);
    (slot.progress).send_modify(|it| it.last = Some((granted, Instant::now())));
    key
}

/// `flood` adds one slot each time, and gives its key.
fn assert_survival(mut flood: impl FnMut(&mut Cache, &Arc<Caller>, usize) -> Key) {
    let mut cache = Cache::default();
    let good = caller(&mut cache, "shop:web", 0);
    let mut kept = vec![good.key];
    kept.extend((0..100).map(|name| decide(&mut cache, &good, name, true)));
    let flooded: Vec<_> = (100..CAPACITY + 200)
        .map(|count| flood(&mut cache, &good, count))
        .collect();
    let held = |keys: &[Key]| keys.iter().filter_map(|key| cache.get(key)).count();
    assert_eq!(held(&kept), kept.len());
    assert!(held(&flooded) + kept.len() <= CAPACITY);
}

#[test]
fn a_flood_of_accounts_or_tokens_evicts_only_its_own() {
    assert_survival(|cache, _, count| caller(cache, &format!("other:{count}"), 0).key);
    assert_survival(|cache, _, count| caller(cache, "shop:batch", count).key);
}

#[test]
fn a_flood_of_names_evicts_no_grant_of_another_token() {
    assert_survival(|cache, _, count| {
        let sibling = caller(cache, "shop:web", 1);
        decide(cache, &sibling, count, true)
    });
}

#[test]
fn a_callers_denials_go_before_its_grants() {
    assert_survival(|cache, good, count| decide(cache, good, count, false));
}

#[test]
fn a_full_bucket_stops_only_its_own_token_and_not_its_renewals() {
    let mut buckets = Buckets::default();
    let (flooder, sibling) = (
        buckets.of("shop:", "shop:web"),
        buckets.of("shop:", "shop:web"),
    );
    let tickets: Vec<_> = std::iter::from_fn(|| flooder.enter(false)).collect();
    assert!(flooder.is_full() && !sibling.is_full());
    assert!(flooder.enter(true).is_some());
    drop(tickets);
    assert!(!flooder.is_full());
}

#[tokio::test]
async fn a_newcomer_waits_behind_one_request_of_a_flood() {
    let mut buckets = Buckets::default();
    let (flooder, newcomer) = (buckets.of("a:", "a:a"), buckets.of("b:", "b:b"));
    let (gate, order) = (Arc::new(tokio::sync::Semaphore::new(0)), Arc::default());
    let mut requests = tokio::task::JoinSet::new();
    for (name, limit) in std::iter::repeat_n(("flood", &flooder), 10).chain([("new", &newcomer)]) {
        let (gate, order): (_, Arc<Mutex<Vec<_>>>) = (gate.clone(), Arc::clone(&order));
        requests.spawn(limit.enter(false).unwrap().pass(async move {
            drop(gate.acquire().await);
            order.lock().push(name);
        }));
        tokio::task::yield_now().await;
    }
    gate.add_permits(1);
    requests.join_all().await;
    assert_eq!(order.lock()[..3], ["flood", "new", "flood"]);
}
