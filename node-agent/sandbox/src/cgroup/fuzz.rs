use super::{Cgroup, Version, parse_counter};

#[test]
fn cgroup_files() {
    let examples = ["4:cpu,memory:/a:b\n0::/c\n", "usage_usec 7\n12\n"];
    corelane_fuzz::text(&examples, |input| {
        for version in [Version::V1, Version::V2] {
            if let Some(cgroup) = Cgroup::from_listing(input, version) {
                assert!(input.contains(cgroup.path().to_str().unwrap()));
            }
        }
        for count in [None, Some("usage_usec")].map(|key| parse_counter(input, key)) {
            assert!(count.is_none_or(|count| input.contains(&count.to_string())));
        }
    });
}
