use futures::FutureExt;

use super::*;

#[test]
fn a_namespace_has_few_lookups_however_many_registries_it_names() {
    let limits = Limits::new();
    let take = |namespace, registry: &str| limits.take(namespace, registry).now_or_never();
    let mut held: Vec<_> = (0..100).flat_map(|n| take("a", &n.to_string())).collect();
    assert_eq!(held.len(), PER_NAMESPACE);
    assert!(take("b", "0").is_some());
    held.pop();
    assert!(take("a", "99").is_some());
}

#[test]
fn a_registry_that_hangs_holds_up_no_other() {
    let limits = Limits::new();
    let mut lookups: Vec<_> = (0..100).map(|_| limits.take("a", "mute").boxed()).collect();
    let held: Vec<_> = lookups
        .iter_mut()
        .flat_map(|it| it.now_or_never())
        .collect();
    assert_eq!(held.len(), PER_REGISTRY);
    assert!(limits.take("b", "mute").now_or_never().is_none());
    assert!(limits.take("a", "other").now_or_never().is_some());
}
