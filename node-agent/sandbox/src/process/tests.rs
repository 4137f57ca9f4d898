use super::*;

#[test]
fn a_signal_is_handled_if_caught_or_blocked() {
    let handled = |field: &str, mask: u64| {
        let status = format!("Name:\tSigCgt\n{field}:\t{mask:016x}\n");
        status_handles(&status, Signal::SIGTERM)
    };
    assert!(handled("SigCgt", 0x4000));
    assert!(handled("SigBlk", 0x4002));
    assert!(!handled("SigCgt", !0x4000));
    assert!(!handled("SigIgn", 0x4000));
}
