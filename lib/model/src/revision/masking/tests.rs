use super::Revision;

#[test]
fn a_secret_is_masked_even_where_its_line_was_cut() {
    let revision = Revision {
        secret_values: ["0123456789abcdef".to_owned()].into(),
        ..Revision::default()
    };
    assert_eq!(revision.mask("token=0123456789a"), "token=***");
    assert_eq!(revision.mask("6789abcdef was refused"), "*** was refused");
}
