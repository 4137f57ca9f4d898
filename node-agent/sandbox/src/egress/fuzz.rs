use corelane_fuzz::{bytes, fields, text};

use super::{dns::Resolver, refusals::Refusal};

#[test]
fn resolv_conf() {
    let example = "media\0search a.svc.b svc.b\nnameserver fd00::a # c\noptions ndots:5\n";
    text(&[example], |input| {
        let [tenant, file] = fields(input);
        let resolver = Resolver::parse(file);
        let written = Resolver::parse(&resolver.for_tenant(tenant));
        assert_eq!(written.servers, resolver.servers);
    });
}

#[test]
fn netlink() {
    let message = |packet: &[u8]| {
        let heads = [[8, 4], [0, 256], [4 + packet.len() as u16, 9]];
        let heads = heads.as_flattened().iter().flat_map(|it| it.to_ne_bytes());
        [vec![0; 20], heads.collect(), packet.to_vec()].concat()
    };
    let examples = [message(&[0x45; 24]), message(&[0x60; 44])];
    assert!(examples.iter().all(|it| Refusal::parse(it).is_some()));
    bytes(&examples, |input| drop(Refusal::parse(input)));
}
