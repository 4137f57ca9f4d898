use super::*;
use crate::testing::spec;

fn with_mount(path: &str, file: &str) -> Result<()> {
    let mut spec = spec();
    spec.mounts.push(Mount {
        path: path.to_owned(),
        files: [(file.to_owned(), Vec::new())].into(),
        secret: false,
    });
    spec.validate()
}

#[test]
fn mounts_stay_where_they_belong() {
    with_mount("/etc/keys/", "tls/key.pem").unwrap();
    with_mount("/processes", "..data").unwrap();
    for path in [
        "",
        "/",
        "keys",
        "/a/../proc",
        "/proc",
        "/sys/fs",
        "/dev/shm",
    ] {
        assert!(with_mount(path, "key").is_err(), "{path}");
    }
    for file in ["", ".", "../key", "a/../../key", "/key"] {
        assert!(with_mount("/keys", file).is_err(), "{file}");
    }
}

#[test]
fn a_bad_variable_is_named_without_its_value() {
    let mut spec = spec();
    spec.env.insert("TOKEN".into(), "hunter2\0".into());
    let message = spec.validate().unwrap_err().to_string();
    assert!(message.contains("TOKEN") && !message.contains("hunter2"));
}
