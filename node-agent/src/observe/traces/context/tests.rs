use proptest::prelude::*;

use super::*;

const PARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000aa-01";

fn headers(parent: &str, state: &str) -> HeaderMap {
    let value = |text: &str| HeaderValue::try_from(text).expect("plain text");
    HeaderMap::from_iter([(TRACE_PARENT, value(parent)), (TRACE_STATE, value(state))])
}

#[test]
fn lambda_gets_the_same_trace_and_parent() {
    assert_eq!(
        xray_header(&headers(PARENT, "")).as_deref(),
        Some("Root=1-01234567-89abcdef0123456789abcdef;Parent=00000000000000aa;Sampled=1")
    );
    assert_eq!(xray_header(&HeaderMap::new()), None);
}

#[test]
fn a_long_state_is_passed_on_but_not_kept() {
    let state = vec![format!("a={}", "x".repeat(200)); 3].join(",");
    let mut sent = headers(PARENT, &state);
    let parent = take_parent(&mut sent);
    assert_eq!(parent.span().span_context().trace_state().header(), "");
    pass_on(&parent, &mut sent);
    assert_eq!(sent, headers(PARENT, &state));
}

#[test]
fn a_malformed_or_repeated_parent_names_no_trace() {
    let short = [
        "00-1-2-01",
        &PARENT.replace("-0123", "-+123"),
        &PARENT[..54],
    ];
    for parent in short.into_iter().chain([&*format!("{PARENT}-")]) {
        assert_eq!(xray_header(&headers(parent, "")), None, "{parent}");
    }
    let mut twice = headers(PARENT, "a=b");
    twice.append(TRACE_PARENT, HeaderValue::from_static(PARENT));
    assert!(!take_parent(&mut twice).has_active_span() && twice.is_empty());
}

#[test]
fn a_later_version_keeps_its_trace_and_the_flags_that_we_know() {
    let ids = &PARENT[2..53];
    let mut sent = headers(&format!("01{ids}ff-more"), "");
    pass_on(&take_parent(&mut sent), &mut sent);
    assert_eq!(sent[TRACE_PARENT], format!("00{ids}03"));
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_state_stays_only_with_a_parent(
        parent in "[ -~]{0,60}|0[01]-[0-9a-f]{0,33}-[0-9a-f]{0,17}-0[01]",
        state in "[ -~]{0,40}",
    ) {
        let mut sent = headers(&parent, &state);
        let is_valid = xray_header(&sent).is_some();
        prop_assert_eq!(take_parent(&mut sent).has_active_span(), is_valid);
        prop_assert_eq!(sent.contains_key(TRACE_STATE), is_valid);
    }
}
