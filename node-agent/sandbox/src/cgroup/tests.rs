use proptest::prelude::*;

use super::{
    parent::{CgroupParent, Driver, Parent},
    *,
};

#[test]
fn finds_its_own_cgroup_in_either_version() {
    let listing =
        "5:cpu,cpuacct:/cpu\n4:hugetlb,memory:/pods/a:b\n1:name=systemd:/s\n0::/unified\n";
    let find = |version| Cgroup::from_listing(listing, version).unwrap();
    assert_eq!(find(Version::V1), Cgroup::new("/pods/a:b"));
    assert_eq!(find(Version::V2), Cgroup::new("/unified"));
    assert_eq!(Cgroup::from_listing("0::/\n", Version::V1), None);
}

#[test]
fn a_sandbox_is_named_as_each_driver_will_name_it() {
    let child = |pod: &str| {
        let parent = Parent::new(CgroupParent::Pod(pod.into()), Path::new("/state"));
        let (cgroup, in_spec) = parent.child("corelane-ab-1");
        assert!(cgroup.is_sandbox());
        (parent.driver, cgroup.0.display().to_string(), in_spec)
    };
    let path = "/kubepods/pod1/corelane-ab-1";
    assert_eq!(
        child("/kubepods/pod1"),
        (Driver::Cgroupfs, path.into(), path.into())
    );
    let (driver, path, in_spec) = child("/kubepods.slice/kubepods-pod1.slice");
    assert_eq!(driver, Driver::Systemd);
    assert_eq!(
        path,
        "/kubepods.slice/kubepods-pod1.slice/corelane-ab-1.scope"
    );
    assert_eq!(in_spec, "kubepods-pod1.slice:corelane:ab-1");
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_counter_is_not_confused_with_its_neighbours(count: u64, other: u64) {
        let text = format!("oom_kill_disable {other}\noom {other}\noom_kill {count}\n");
        prop_assert_eq!(parse_counter(&text, Some("oom_kill")), Some(count));
        prop_assert_eq!(parse_counter(&text, None), None);
        prop_assert_eq!(parse_counter(&format!("{count}\n"), None), Some(count));
    }
}
