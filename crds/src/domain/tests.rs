use proptest::prelude::*;

use super::Domain;

#[test]
fn a_host_is_inside_only_at_a_dot() {
    let domain: Domain = "Fn.example.".parse().unwrap();
    assert_eq!(domain.labels_before("A.b.FN.example.").unwrap(), "a.b");
    for outside in ["fn.example", "a.bfn.example", "a.b.fn.example.org", ""] {
        assert_eq!(domain.labels_before(outside), None, "{outside}");
    }
    assert!("*.example".parse::<Domain>().is_err() && domain.wildcard("a.b").is_err());
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn the_labels_are_all_that_stands_before_it(labels in "[a-z.é-]{0,12}", name in "[a-z]{1,3}") {
        let domain: Domain = name.parse().unwrap();
        prop_assert_eq!(domain.labels_before(&format!("{labels}.{name}")), Some(labels));
    }
}
