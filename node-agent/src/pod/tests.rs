use super::*;

fn chosen(own: &str, held: Option<&str>, count: usize) -> (String, bool) {
    let held = held.map(|held| held.parse().unwrap());
    let cores = choose(&own.parse().unwrap(), held, NonZeroUsize::new(count));
    (CpuSet::from_iter(cores.cpus).to_string(), cores.exclusive)
}

#[test]
fn held_cores_are_exclusive_only_if_the_agent_is_kept_off_them() {
    assert_eq!(chosen("0-1", Some("2-3"), 0), ("2-3".into(), true));
    assert_eq!(chosen("0-3", Some("0-3"), 0), ("0-3".into(), false));
}

#[test]
fn the_count_picks_from_the_cpuset_and_never_exceeds_it() {
    assert_eq!(chosen("4-7", None, 1), ("4".into(), false));
    assert_eq!(chosen("4-7", None, 9), ("4-7".into(), false));
}

#[test]
fn the_agent_keeps_some_of_the_pod_s_memory() {
    let spare = |limit: u64| spare_memory(limit.saturating_mul(MIB), 16384 * MIB) / MIB;
    assert_eq!([32, 128, 1024, 8192].map(spare), [0, 64, 768, 7424]);
    assert_eq!(spare(u64::MAX), 8192);
}
