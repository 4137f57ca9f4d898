use proptest::prelude::*;
use serde_json::json;

use super::Reason;

#[test]
fn a_known_name_is_never_another() {
    assert_eq!(Reason::from("QueueTimeout"), Reason::QueueTimeout);
    assert_eq!(json!(Reason::QueueTimeout), json!("QueueTimeout"));
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn any_name_passes_through(name in "\\PC{0,20}") {
        let reason: Reason = serde_json::from_value(json!(name)).unwrap();
        prop_assert_eq!(&reason.to_string(), &name);
        prop_assert_eq!(json!(reason), json!(name));
    }
}
