#[test]
fn action_parameters() {
    corelane_fuzz::bytes(&[r#" {"a": [1, "b"]} "#], |input| {
        // They are pasted into a larger document, which they must not break out of.
        if let Ok(json) = super::parameters(input) {
            let pasted = format!("[{json}]");
            serde_json::from_str::<[&serde_json::value::RawValue; 1]>(&pasted).unwrap();
        }
    });
}
