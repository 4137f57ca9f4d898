use corelane_model::Opening;

use super::*;

fn openings(opening: Opening) -> Vec<String> {
    let mut destinations = Destinations::default();
    destinations.policy.allow.push(opening);
    let script = destinations.script(|namespace| namespace.len() as u32);
    let rules = script.lines().filter(|line| line.ends_with("accept"));
    let rules = rules.filter_map(|line| line.split_once("destinations "));
    rules.map(|(_, rule)| rule.to_owned()).collect()
}

fn opening() -> Opening {
    let ranges = ["10.1.0.0/16", "10.1.0.0/24", "fd00::/8"];
    Opening {
        ranges: ranges.map(|range| range.parse().unwrap()).into(),
        ..Opening::default()
    }
}

#[test]
fn ranges_are_merged_within_each_family() {
    let expected = [
        "ip daddr { 10.1.0.0/16 } accept",
        "ip6 daddr { fd00::/8 } accept",
    ];
    assert_eq!(openings(opening()), expected);
}

#[test]
fn an_empty_list_of_namespaces_or_ports_opens_nothing() {
    let (mut for_nobody, mut on_no_port) = (opening(), opening());
    for_nobody.namespaces = Some([].into());
    on_no_port.ports = Some([].into());
    assert!(openings(for_nobody).is_empty() && openings(on_no_port).is_empty());
}
