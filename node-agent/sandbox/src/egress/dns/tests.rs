use proptest::prelude::*;

use super::*;

const POD: &str = "search corelane.svc.cluster.local svc.cluster.local cluster.local\n\
    nameserver 10.96.0.10\noptions ndots:5\n";

#[test]
fn short_names_resolve_in_the_function_s_namespace() {
    let expected = "nameserver 10.96.0.10\n\
        search media.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n";
    assert_eq!(Resolver::parse(POD).for_tenant("media"), expected);
}

#[test]
fn a_host_keeps_its_domains_and_loses_unreachable_servers() {
    let host = "# by hand\r\nnameserver 127.0.0.53\r\nnameserver ::1\r\n\
        nameserver fe80::1%eth0\r\nnameserver fe80::1\r\nnameserver fd00::a\r\n\
        nameserver\t192.0.2.1 # ours\r\ndomain old.example\r\nsearch a.example b.example\r\n";
    let expected = "nameserver fd00::a\nnameserver 192.0.2.1\nsearch a.example b.example\n";
    assert_eq!(Resolver::parse(host).for_tenant("media"), expected);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn what_is_written_reads_back_the_same(
        text in "((nameserver|search|domain|options|#)([ \t](192.0.2.[0-9]|127.0.0.1|a|;|é)){0,3}\r?\n){0,6}",
    ) {
        let resolver = Resolver::parse(&text);
        prop_assert_eq!(Resolver::parse(&resolver.for_tenant("media")), resolver);
    }

    #[test]
    fn a_tenant_s_name_adds_nothing(tenant in "[a \n#.]{0,8}") {
        let written = Resolver::parse(&Resolver::parse(POD).for_tenant(&tenant));
        prop_assert_eq!((written.servers.len(), written.search.len()), (1, 3));
    }
}
