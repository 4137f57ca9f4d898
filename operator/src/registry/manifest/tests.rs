use super::*;

fn parts(document: &str) -> Option<Vec<Part>> {
    parts_of(document.replace('#', &digest()).as_bytes()).ok()
}

fn digest() -> String {
    format!("sha256:{}", "a".repeat(64))
}

#[test]
fn all_that_a_node_might_pick_must_be_shown() {
    let document = r##"{"config": {"digest": "#"}, "layers": [{"digest": "#"}], "manifests": [
        {"digest": "#", "platform": {"os": "windows"}},
        {"digest": "#", "platform": {"os": "Linux", "architecture": "arm64"}},
        {"digest": "#"}]}"##;
    let expected = [Part::Manifest, Part::Manifest, Part::Config].map(|part| part(digest()));
    assert_eq!(parts(document).unwrap(), expected);
}

#[test]
fn what_containerd_would_read_differently_is_refused() {
    for document in [
        r##"{"Config": {"digest": "#"}}"##,
        r##"{"manifeſts": [{"digest": "#"}]}"##,
        r##"{"config": {"digest": "#"}, "config": {"digest": "#"}}"##,
        r##"{"config": {"digest": "#", "DIGEST": "#"}}"##,
        r##"{"manifests": [{"digest": "#", "platform": {"os": "windows", "OS": "linux"}}]}"##,
        r##"{"fsLayers": [{"blobSum": "#"}]}"##,
        r##"{"config": {"digest": "../../other"}}"##,
    ] {
        assert_eq!(parts(document), None, "{document}");
    }
}
