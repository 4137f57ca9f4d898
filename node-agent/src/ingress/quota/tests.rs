use super::{Quotas, Resource};

#[test]
fn each_greedy_address_leaves_a_quarter_and_is_forgotten_when_it_goes() {
    let quotas = Quotas::new(1024);
    let take_all = |host| {
        let quota = quotas.of([10, 0, 0, host].into());
        let holds = std::iter::repeat_with(|| quota.hold(Resource::Connections, 1));
        (holds.take_while(|hold| !hold.is_excessive())).collect::<Vec<_>>()
    };
    let held = [1, 2, 3].map(take_all);
    assert_eq!(held.each_ref().map(Vec::len), [768, 192, 48]);
    drop(held);
    assert!(quotas.addresses.lock().values().next().is_none());
    assert_eq!(take_all(1).len(), 768);
}
