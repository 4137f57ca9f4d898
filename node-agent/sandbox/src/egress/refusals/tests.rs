use proptest::{collection::vec, prelude::*};

use super::*;

fn message(padding: &[u8], packet: &[u8]) -> Vec<u8> {
    let mut message = vec![0; HEADER_BYTES];
    push_attribute(&mut message, libc::NFULA_PREFIX, padding);
    push_attribute(&mut message, libc::NFULA_IFINDEX_INDEV, &[0, 0, 1, 2]);
    push_attribute(&mut message, libc::NFULA_PAYLOAD, packet);
    message
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn names_the_interface_and_the_destination(
        target: IpAddr,
        port: u16,
        padding in vec(any::<u8>(), 0..9),
    ) {
        let (tcp, icmp, with_port) = (6, 1, SocketAddr::new(target, port));
        for (protocol, destination) in [(tcp, with_port.to_string()), (icmp, target.to_string())] {
            let header = match target {
                IpAddr::V4(to) => [&[0x45][..], &[0; 8], &[protocol], &[0; 6], &to.octets()].concat(),
                IpAddr::V6(to) => [&[0x60][..], &[0; 5], &[protocol], &[0; 17], &to.octets()].concat(),
            };
            let packet = [&header[..], &[0, 0], &port.to_be_bytes()].concat();
            let expected = Refusal { interface: 258, destination };
            prop_assert_eq!(Refusal::parse(&message(&padding, &packet)), Some(expected));
        }
    }

    #[test]
    fn a_cut_message_gives_nothing(packet in vec(0x40..0x50_u8, 0..64), at: prop::sample::Index) {
        let whole = message(&[], &packet);
        let end = at.index(HEADER_BYTES + 16 + packet.len());
        prop_assert_eq!(Refusal::parse(&whole[..end]), None);
        prop_assert!(Refusal::parse(&whole).is_none() || packet.len() >= 20);
    }
}
