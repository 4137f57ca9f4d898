use super::*;

#[test]
fn a_namespace_cannot_take_every_seat_and_a_seat_is_given_back() {
    let streams = Streams::new("readers", 2, 3);
    let refusal = |namespace| streams.acquire(namespace).err();
    let mut seats = Vec::from(["a", "a"].map(|it| streams.acquire(it)));
    assert!(refusal("a").is_some_and(|it| it.message().contains("namespace already has 2")));
    seats.push(streams.acquire("b"));
    assert!(refusal("c").is_some_and(|it| it.message().contains("node already has 3")));
    assert!(seats.iter().all(Result::is_ok));
    drop(seats);
    assert!(streams.open.lock().is_empty());
}
