use super::*;

fn usage(cpu: u64, delay: u64) -> Usage {
    let [cpu, delay] = [cpu, delay].map(Duration::from_secs);
    Usage { cpu, delay }
}

#[test]
fn a_call_has_the_delay_since_the_last_one_ended() {
    let mut meter = CpuMeter::default();
    assert_eq!(meter.so_far(usage(0, 5)), usage(0, 5));
    assert_eq!(meter.so_far(usage(10, 30)), usage(10, 30));
    meter.restart(Duration::from_secs(10));
    assert_eq!(meter.so_far(usage(11, 30)), usage(1, 0));
}

#[test]
fn the_delay_of_short_calls_is_not_put_down_to_the_next_long_one() {
    let mut meter = CpuMeter::default();
    meter.restart(Duration::from_secs(63));
    assert_eq!(meter.so_far(usage(64, 128)), usage(1, 2));
}
