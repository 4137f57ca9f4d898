use std::path::{Component, Path};

use corelane_fuzz::{fields, text};
use corelane_model::Mount;

use crate::{CpuSet, spec::validate_mount, user::User};

#[test]
fn cpuset() {
    text(&["0-1,4\n", " 7, 8190-8191"], |input| {
        if let Ok(cpus) = input.parse::<CpuSet>() {
            assert_eq!(cpus.to_string().parse(), Ok(cpus));
        }
    });
}

#[test]
fn passwd() {
    let example = "app:video\0root:x:0:0::/:\napp:x:1000:1001::/:\n\0video:x:44:a,app\n";
    text(&[example, "1000\0app:x:1000:7\0b:x:1:app"], |input| {
        let [wanted, passwd, groups] = fields(input);
        let user = User::without_lookup(wanted);
        if let Some(user) = user.or_else(|| User::look_up(wanted, passwd, groups).ok()) {
            assert!((1..=i32::MAX as u32).contains(&user.confined(false).uid));
        }
    });
}

#[test]
fn mount_path() {
    text(&["/etc/keys\0tls/key.pem", "/a/../proc\0../b"], |input| {
        let [path, file] = fields(input);
        let mount = Mount {
            path: path.to_owned(),
            files: [(file.to_owned(), Vec::new())].into(),
            secret: false,
        };
        if validate_mount(&mount).is_ok() {
            let whole = Path::new(path).join(file);
            assert!(whole.starts_with(path) && !whole.starts_with("/proc"));
            assert!(whole.components().all(|it| it != Component::ParentDir));
        }
    });
}
