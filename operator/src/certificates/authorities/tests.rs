use std::time::{Duration, SystemTime};

use corelane_auth::{files, tls};
use rcgen::{Certificate, CertificateParams, KeyPair};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::UnixTime,
};

use super::Authorities;

const LIFETIME: Duration = Duration::from_hours(40 * 24);
const LEAF_LIFETIME: Duration = Duration::from_hours(10 * 24);

fn day(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours((20_000 + number) * 24)
}

fn issue(authorities: &Authorities, now: SystemTime) -> Certificate {
    let params = CertificateParams::new(["node".to_owned()]).unwrap();
    let key = KeyPair::generate().unwrap();
    authorities.issue(params, &key, now, LEAF_LIFETIME).unwrap()
}

fn trusts(bundle: &str, leaf: &Certificate, now: SystemTime) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(files::certificates(bundle).unwrap());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), tls::provider());
    let now = UnixTime::since_unix_epoch(now.duration_since(SystemTime::UNIX_EPOCH).unwrap());
    let (verifier, name) = (verifier.build().unwrap(), "node".try_into().unwrap());
    (verifier.verify_server_cert(leaf.der(), &[], &name, &[], now)).is_ok()
}

#[test]
fn old_bundles_trust_new_certificates_and_new_bundles_old_ones() {
    let mut authorities = Authorities::default();
    let mut history = Vec::new();
    for today in 0..100 {
        authorities.rotate(day(today), LIFETIME).unwrap();
        let (bundle, leaf) = (authorities.bundle(), issue(&authorities, day(today)));
        assert!(authorities.0.len() <= 2);
        history.push((bundle, leaf));
        let (old, new) = (
            &history[history.len().saturating_sub(10)],
            &history[history.len() - 1],
        );
        assert!(trusts(&old.0, &new.1, day(today)), "day {today}");
        assert!(trusts(&new.0, &old.1, day(today)), "day {today}");
    }
    assert!(!trusts(&history[0].0, &history[99].1, day(99)));
}

#[test]
fn an_operator_that_was_away_still_gives_what_notice_it_can() {
    let mut authorities = Authorities::default();
    authorities.rotate(day(0), LIFETIME).unwrap();
    let first = authorities.bundle();
    assert!(!authorities.rotate(day(19), LIFETIME).unwrap());
    assert!(authorities.rotate(day(36), LIFETIME).unwrap());
    assert!(trusts(&first, &issue(&authorities, day(37)), day(37)));
    assert!(!trusts(&first, &issue(&authorities, day(38)), day(38)));

    authorities.rotate(day(500), LIFETIME).unwrap();
    let leaf = issue(&authorities, day(500));
    assert!(trusts(&authorities.bundle(), &leaf, day(500)));
}
