use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn only_the_time_in_which_nothing_ran_is_a_stall(some: u64, full: u64) {
        let line = |kind, total| format!("{kind} avg10=0.50 avg60=0.00 avg300=0.00 total={total}\n");
        let some = line("some", some);
        prop_assert_eq!(full_stall(&some), None);
        let both = some + &line("full", full);
        prop_assert_eq!(full_stall(&both), Some(Duration::from_micros(full)));
    }

    #[test]
    fn a_threads_delay_is_not_confused_with_its_cpu_time(cpu: u64, delay: u64, slices: u64) {
        let schedstat = format!("{cpu} {delay} {slices}\n");
        prop_assert_eq!(run_delay(&schedstat), Some(Duration::from_nanos(delay)));
    }
}
