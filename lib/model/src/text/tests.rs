use super::{printable, printable_with_tabs};

#[test]
fn the_two_forms_differ_only_in_tabs() {
    let (text, shown) = ("é\n\x1b\u{2028}\u{202e}\t", r"é\n\u{1b}\u{2028}\u{202e}");
    assert_eq!(printable(text), format!("{shown}\\t"));
    assert_eq!(printable_with_tabs(text), format!("{shown}\t"));
}
