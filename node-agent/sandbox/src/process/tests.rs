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

#[tokio::test]
async fn an_exit_that_one_has_seen_is_known_to_all() {
    let mut child = tokio::process::Command::new("sleep")
        .arg("inf")
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let process = Process::open(child.id().unwrap()).unwrap();
    assert!(!process.has_exited());
    process.signal(Signal::SIGKILL);
    process.exited().await;
    assert!(process.has_exited());
    child.wait().await.unwrap();
}
