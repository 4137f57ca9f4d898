use corelane_fuzz::text;
use regex::Regex;

#[test]
fn label() {
    let form = Regex::new("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$").unwrap();
    text(&["media", "a-1", "-a", "A", ""], |input| {
        assert_eq!(super::label(input).is_ok(), form.is_match(input));
    });
}

#[test]
fn call_id() {
    let examples = [
        "0123456789abcdefABCDEF0123456789",
        "+123456789abcdefABCDEF0123456789",
    ];
    text(&examples, |input| {
        let is_id = input.len() == 32 && input.bytes().all(|byte| byte.is_ascii_hexdigit());
        let shown = super::call_id(input).ok().map(|id| format!("{id:032x}"));
        assert_eq!(shown, is_id.then(|| input.to_ascii_lowercase()));
    });
}
