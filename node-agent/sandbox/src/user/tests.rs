use proptest::prelude::*;

use super::*;

const PASSWD: &str = "root:x:0:0::/root:/bin/sh\n\n# accounts\napp:x:1000:1001::/app:/bin/sh\n\
    admin:x:0:0::/:/bin/sh\n";
const GROUPS: &str = "app:x:1001:\nvideo:x:44:other,app\nstaff:x:50:application\n";

fn user(wanted: &str) -> Result<User> {
    User::without_lookup(wanted).map_or_else(|| User::look_up(wanted, PASSWD, GROUPS), Ok)
}

#[test]
fn root_under_any_name_becomes_nobody_unless_allowed() {
    for wanted in ["", "root", "0", "0:0", "00", "+0:5", "root:video", "admin"] {
        let user = user(wanted).unwrap();
        assert_eq!(*user.confined(false), User::NOBODY, "{wanted}");
        assert_eq!(*user.confined(true), User::ROOT, "{wanted}");
    }
}

#[test]
fn an_account_brings_its_groups() {
    let app = User {
        groups: vec![44],
        ..User::new(1000, 1001)
    };
    assert_eq!(user("app").unwrap(), app);
    assert_eq!(user("1000").unwrap(), app);
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let found = User::look_up("app", &crlf(PASSWD), &crlf(GROUPS));
    assert_eq!(found.unwrap(), app);
}

#[test]
fn a_named_group_replaces_them() {
    assert_eq!(user("app:staff").unwrap(), User::new(1000, 50));
    assert_eq!(user("7:8").unwrap(), User::new(7, 8));
    assert_eq!(user("7").unwrap(), User::new(7, 0));
}

#[test]
fn an_unknown_name_is_named() {
    for (wanted, problem) in [
        ("ghost", "\"ghost\", which is not in its /etc/passwd"),
        ("app:ghosts", "\"ghosts\", which is not in its /etc/group"),
        ("4294967296", "\"4294967296\""),
        ("-1", "\"-1\""),
    ] {
        assert!(user(wanted).unwrap_err().to_string().contains(problem));
    }
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn no_image_runs_as_root_unless_allowed(
        wanted in "(a|b|root|[+-]?0{1,2}|1|429496729[56])(:(a|0|1)?)?",
        file in "((a|b|root)(:(x|-?0|1|4294967296|a,b|)){0,4}\r?\n){0,5}",
    ) {
        let looked_up = User::look_up(&wanted, &file, &file).ok();
        for user in looked_up.into_iter().chain(User::without_lookup(&wanted)) {
            prop_assert!((1..=i32::MAX as u32).contains(&user.confined(false).uid));
        }
    }
}
