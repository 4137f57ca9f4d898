use corelane_scheduler::Estimates;
use serde_json::json;

use super::{parse, print};

#[test]
fn succession_file() {
    let function = json!({"warmSandboxes": 2, "estimates": Estimates::default()});
    let example = json!({"functions": {"a/b": function}}).to_string();
    corelane_fuzz::bytes(&[example], |input| {
        if let Ok(state) = parse(input) {
            assert!(
                parse(print(&state).as_bytes())
                    .unwrap()
                    .keys()
                    .eq(state.keys())
            );
        }
    });
}
