#[test]
fn function() {
    let examples = [
        "shop/cart\0shop",
        "cart\0shop",
        "a/b\0c",
        "../a",
        "a?b=c",
        "a/b/c",
    ];
    corelane_fuzz::text(&examples, |input| {
        let [text, flag] = corelane_fuzz::fields(input);
        let flag = Some(flag).filter(|flag| !flag.is_empty());
        if let Ok((namespace, name)) = super::function(text, flag) {
            assert!(flag.is_none() || namespace == flag);
            let both = format!("{}{name}", namespace.unwrap_or_default());
            assert!(
                both.chars()
                    .all(|it| it.is_ascii_alphanumeric() || it == '-')
            );
        }
    });
}
