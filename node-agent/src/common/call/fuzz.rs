use super::CallId;

#[test]
fn call_id() {
    let examples = [
        "8d1f6c0e4b7a49d2a35e90c1f7b2D648",
        "+d1f6c0e4b7a49d2a35e90c1f7b2d648",
        "08d1f6c0e4b7a49d2a35e90c1f7b2d648",
        "abc",
    ];
    corelane_fuzz::text(&examples, |text| {
        let is_id = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let parsed = CallId::parse(text).map(|id| id.to_string());
        assert_eq!(parsed, is_id.then(|| text.to_ascii_lowercase()));
    });
}
