use super::*;

#[test]
fn a_namespace_cannot_take_every_stream_and_those_that_end_make_room() {
    let streams = Streams::new("readers", 2, 3);
    let refusal = |namespace| streams.acquire(namespace).err();
    let mut permits = Vec::from(["a", "a"].map(|it| streams.acquire(it)));
    assert!(refusal("a").is_some_and(|it| it.message().contains("namespace already has 2")));
    permits.push(streams.acquire("b"));
    assert!(refusal("c").is_some_and(|it| it.message().contains("node already has 3")));
    assert!(permits.iter().all(Result::is_ok));
    drop(permits);
    let again = ["a", "a", "c"].map(|it| streams.acquire(it));
    assert!(again.iter().all(Result::is_ok));
}
