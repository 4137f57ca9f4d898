use proptest::{collection::btree_set, prelude::*};

use super::*;

fn set(text: &str) -> CpuSet {
    text.parse().unwrap()
}

#[test]
fn reads_what_the_kernel_and_people_write() {
    for text in ["0-2,5\n", "5,0,1,2", " 0 - 2 , 5 ", "0-1,1-2,5-5"] {
        assert_eq!(set(text).to_string(), "0-2,5");
    }
}

#[test]
fn refuses_anything_else() {
    for text in [
        "",
        "1,",
        "2-1",
        "-1",
        "1-2-3",
        "one",
        "8192",
        "0-99999999999",
    ] {
        assert_eq!(text.parse::<CpuSet>(), Err(ParseCpuSetError(text.into())));
    }
}

#[test]
fn fills_physical_cores_before_siblings() {
    let adjacent = |cpu: u32| Some(CpuSet::from_iter([cpu & !1, cpu | 1]));
    assert_eq!(set("0-3").ordered_by_siblings(adjacent), [0, 2, 1, 3]);
    assert_eq!(set("1-4").ordered_by_siblings(adjacent), [1, 2, 4, 3]);
    assert_eq!(set("0-3").ordered_by_siblings(|_| None), [0, 1, 2, 3]);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn survives_being_written_and_read(cpus in btree_set(0..64_u32, 1..48)) {
        let written = CpuSet::from_iter(cpus.clone()).to_string();
        prop_assert!(set(&written).iter().eq(cpus));
    }

    #[test]
    fn any_text_is_refused_or_gives_rising_cpus(text in "[0-9,\\- é]{0,12}") {
        if let Ok(cpus) = text.parse::<CpuSet>() {
            prop_assert!(!cpus.0.is_empty() && cpus.0.is_sorted_by(|a, b| a < b));
            prop_assert!(cpus.iter().all(|cpu| cpu < MAX_CPUS));
        }
    }
}
