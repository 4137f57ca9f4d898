use std::thread;

use super::*;

fn on_plain_files() -> Control {
    let file = || tempfile::tempfile().unwrap();
    Control::new(
        file(),
        file(),
        "/no/quota".into(),
        file(),
        CpuSet::single(0),
    )
}

/// What was last written to the cpuset and to the freezer.
fn written(control: &Control) -> [String; 2] {
    let kernel = control.kernel.lock();
    [&kernel.cpuset, &kernel.freezer].map(|file| {
        let mut bytes = [0; 16];
        let length = file.read_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    })
}

fn running(cpu: u32) -> State {
    State::Running(CpuSet::single(cpu))
}

#[test]
fn a_state_that_changes_nothing_writes_nothing() {
    let control = on_plain_files();
    assert!(!control.want(running(0)));
    assert!(control.want(State::Frozen));
    control.want(running(0));
    control.settle().unwrap();
    assert_eq!(written(&control), ["", ""]);
}

#[test]
fn an_ending_sandbox_is_never_frozen_again() {
    let control = on_plain_files();
    control.want(State::Frozen);
    control.settle().unwrap();
    assert_eq!(written(&control)[1], freezer_value(true));
    control.want_ending();
    control.want(State::Frozen);
    control.settle().unwrap();
    assert_eq!(written(&control)[1], freezer_value(false));
}

#[test]
fn a_quota_is_lifted_for_a_call_and_for_the_end() {
    let (control, quota) = (on_plain_files(), tempfile::NamedTempFile::new().unwrap());
    control.kernel.lock().quota = quota.path().into();
    let is_throttled = || {
        control.settle().unwrap();
        fs::read_to_string(&quota).unwrap() == quota_value(true)
    };
    control.want(State::Throttled);
    assert!(is_throttled());
    control.want(running(0));
    assert!(!is_throttled());
    control.want(State::Throttled);
    assert!(is_throttled());
    control.want_ending();
    assert!(!is_throttled());
    assert_eq!(written(&control), ["", ""]);
}

#[test]
fn a_sandbox_that_cannot_be_throttled_is_frozen() {
    let control = on_plain_files();
    control.want(State::Throttled);
    control.settle().unwrap();
    assert_eq!(written(&control)[1], freezer_value(true));
}

#[test]
fn restoring_writes_the_cpuset_again() {
    let control = on_plain_files();
    control.restore().unwrap();
    assert_eq!(written(&control), ["0", ""]);
}

#[test]
fn racing_writers_leave_the_last_state() {
    let control = on_plain_files();
    thread::scope(|scope| {
        for cpu in (1..=9).cycle().take(99) {
            for state in [State::Frozen, running(cpu)] {
                control.want(state);
                scope.spawn(|| control.settle().unwrap());
            }
        }
    });
    assert!(control.is_settled());
    let [cpus, freezer] = written(&control);
    assert_eq!(cpus, "9");
    assert_ne!(freezer, freezer_value(true));
}
