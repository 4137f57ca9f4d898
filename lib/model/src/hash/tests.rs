use super::*;

#[test]
fn hashes_are_those_that_the_first_release_stored() {
    assert_eq!(route_hash("POST", "/"), 5844171709292412089);
    assert_eq!(stable_hash("default"), 5672283188265106657);
}

#[test]
fn any_method_has_routes_of_its_own() {
    let hashes = ["GET", "PURGE", "REPORT"].map(|method| route_hash(method, "/"));
    assert!(hashes[0] != hashes[1] && hashes[1] != hashes[2]);
}
