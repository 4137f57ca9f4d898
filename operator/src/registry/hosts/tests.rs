//! These only judge addresses. Nothing is dialled.

use super::*;

async fn judge(registries: Option<&[&str]>, url: &str) -> String {
    let policy = NodePolicy {
        registries: registries.map(|all| all.iter().map(ToString::to_string).collect()),
        ..NodePolicy::default()
    };
    let hosts = Hosts {
        args: &RegistryArgs::default(),
        policies: &[policy.into()],
    };
    let url: Url = url.parse().unwrap();
    let judged = async { hosts.scope(&url)?.addresses(url.host_str().unwrap()).await };
    judged
        .await
        .map_or_else(|it| it.to_string(), |_| "ok".into())
}

#[tokio::test]
async fn by_default_only_public_addresses_are_asked_however_they_are_spelled() {
    for (hosts, expected) in [
        ("203.0.113.7 [2001:db8::7]:5000", "ok"),
        ("localhost 127.1 0x7f000001 2130706433 [::1]", "private"),
        ("10.0.0.1 [fd00::1] [::ffff:10.0.0.1]", "private"),
        ("[64:ff9b::a00:1] 203.0.113.7@10.0.0.1", "private"),
        ("169.254.7.7 [fe80::1] 0.0.0.0 [::]", "no policy allows"),
    ] {
        for host in hosts.split(' ') {
            let verdict = judge(None, &format!("https://{host}/")).await;
            assert!(verdict.contains(expected), "{host}: {verdict}");
        }
    }
}

#[tokio::test]
async fn a_name_in_the_list_opens_that_host_and_port_alone() {
    let listed = ["localhost:5000/team", "10.0.0.1:443", "169.254.7.7"];
    for (url, expected) in [
        ("https://localhost:5000/token", "ok"),
        ("https://10.0.0.1/", "ok"),
        ("https://localhost/", "do not list"),
        ("https://203.0.113.7/", "do not list"),
        ("http://localhost:5000/", "without TLS"),
        ("https://169.254.7.7/", "no policy allows"),
    ] {
        let verdict = judge(Some(&listed), url).await;
        assert!(verdict.contains(expected), "{url}: {verdict}");
    }
}

#[tokio::test]
async fn the_address_that_is_dialled_is_judged_again() {
    let scope = Scope::Public(EgressPolicy::default());
    assert!(scope.resolve("localhost".parse().unwrap()).await.is_err());
}
