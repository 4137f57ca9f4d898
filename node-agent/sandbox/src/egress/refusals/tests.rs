use proptest::{collection::vec, prelude::*};

use super::*;
use crate::testing::seeded;

fn message(padding: &[u8], packet: &[u8]) -> Vec<u8> {
    let mut message = vec![0; HEADER_BYTES];
    push_attribute(&mut message, libc::NFULA_PREFIX, padding);
    push_attribute(&mut message, libc::NFULA_PAYLOAD, packet);
    message
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn names_the_sender_and_the_destination(
        source: [u8; 4],
        target: [u8; 4],
        port: u16,
        padding in vec(any::<u8>(), 0..9),
    ) {
        let (tcp, icmp) = (6, 1);
        for (protocol, suffix) in [(tcp, format!(":{port}")), (icmp, String::new())] {
            let start = [0x45, 0, 0, 0, 0, 0, 0, 0, 0, protocol, 0, 0];
            let packet = [&start[..], &source, &target, &[0, 0], &port.to_be_bytes()].concat();
            let expected = Refusal {
                source: source.into(),
                destination: format!("{}{suffix}", Ipv4Addr::from(target)),
            };
            prop_assert_eq!(Refusal::parse(&message(&padding, &packet)), Some(expected));
        }
    }

    #[test]
    fn a_cut_message_gives_nothing(packet in vec(0x40..0x50_u8, 0..64), at: prop::sample::Index) {
        let whole = message(&[], &packet);
        let end = at.index(HEADER_BYTES + 8 + packet.len());
        prop_assert_eq!(Refusal::parse(&whole[..end]), None);
        prop_assert!(Refusal::parse(&whole).is_none() || packet.len() >= 20);
    }
}
