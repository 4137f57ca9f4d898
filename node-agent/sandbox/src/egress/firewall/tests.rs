use super::*;

#[test]
fn allowed_ranges_are_merged_and_only_ipv4() {
    let ranges = ["10.1.2.3/16", "10.1.0.0/24", "fd00::/8", "192.168.0.1/32"];
    let script = allow_script(&ranges.map(|range| range.parse().unwrap()));
    assert!(script.ends_with("allowed { 10.1.0.0/16, 192.168.0.1/32 }\n"));
    assert_eq!(allow_script(&[]), "flush set inet corelane allowed\n");
}
