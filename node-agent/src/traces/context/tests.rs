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
