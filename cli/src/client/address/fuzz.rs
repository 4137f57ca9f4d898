#[test]
fn address() {
    let examples = ["https://example.com/", "http://[::1]:7070", "localhost:1"];
    corelane_fuzz::text(&examples, |input| {
        if let Ok(address) = input.parse::<super::Address>() {
            assert!(address.authority.port().is_some());
            assert_eq!(
                address.uses_tls == Some(false),
                input.starts_with("http://")
            );
        }
    });
}
