use corelane_scheduler::Estimates;
use proptest::prelude::*;

use super::{WarmFunction, WarmState, parse, print};

fn state(warm_sandboxes: usize, estimates: Option<Estimates>) -> WarmState {
    let function = WarmFunction {
        warm_sandboxes,
        estimates,
    };
    [("a/b".to_owned(), function)].into()
}

#[test]
fn a_newer_file_gives_what_is_understood() {
    let file =
        r#"{"format": 9, "functions": {"a/b": {"warmSandboxes": 2, "estimates": "?", "x": 1}}}"#;
    assert_eq!(parse(file.as_bytes()).unwrap(), state(2, None));
    assert_eq!(parse(br#"{"functions": [1]}"#).unwrap(), WarmState::new());
    assert_eq!(
        parse(br#"{"functions": {"a/b": 7}}"#).unwrap(),
        state(0, None)
    );
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_file_reads_back_whole_or_not_at_all(warm in 0..5000_usize, cut in 1..40_usize) {
        let saved = state(warm, Some(Estimates::default()));
        let file = print(&saved).into_bytes();
        prop_assert_eq!(parse(&file).unwrap(), saved);
        prop_assert!(parse(&file[..file.len() - cut]).is_err());
    }
}
