use super::*;

#[test]
fn each_address_gets_a_few_connections_until_all_are_taken() {
    let limit = AnonymousLimit::new();
    let take_all = |host| -> Vec<_> {
        std::iter::from_fn(|| limit.0.try_acquire([192, 0, 2, host].into()).ok()).collect()
    };
    let mut held: Vec<_> = (0..100).map(take_all).collect();
    assert!(held.iter().all(|permits| permits.len() <= PER_ADDRESS));
    assert_eq!(held.iter().flatten().count(), TOTAL);
    held[0].clear();
    assert_eq!(take_all(99).len(), PER_ADDRESS);
}
