//! How long certificates have left.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use corelane_auth::{
    files::{self, Certificates},
    tls::{self, Holder},
};
use jiff::Timestamp;

use super::{Check, Findings};
use crate::cluster::Installation;

const SOON: Duration = Duration::from_hours(7 * 24);

pub(super) fn check_authorities(
    installation: &Installation,
    trusted: &Certificates,
    findings: &mut Findings,
) {
    let fix = format!(
        "The operator renews it half way through tls.caLifetime. See whether it can:\n  {}",
        installation.operator_logs()
    );
    let last = trusted.iter().filter_map(Holder::of).map(|it| it.expires);
    check_expiry("the authority", last.max(), &fix, findings);
}

pub(super) fn check_files(certificate: &Path, key: &Path, findings: &mut Findings) {
    let load = || {
        let chain = files::load(certificate, files::certificates)?;
        tls::identity(chain, files::load(key, files::private_key)?)
    };
    let fix = "Give a certificate and its own key, both in PEM.";
    if let Some(identity) = findings.need(Check::Certificates, load(), fix) {
        let expires = identity.cert.first().and_then(Holder::of);
        let fix = "Replace the files. A running node picks them up.";
        check_expiry(
            "the certificate",
            expires.map(|it| it.expires),
            fix,
            findings,
        );
    }
}

fn check_expiry(what: &str, expires: Option<SystemTime>, fix: &str, findings: &mut Findings) {
    let check = Check::Certificates;
    let Some((expires, date)) = expires.and_then(|it| Some((it, Timestamp::try_from(it).ok()?)))
    else {
        findings.fault(check, format!("{what} cannot be read"), fix);
        return;
    };
    match expires.duration_since(SystemTime::now()) {
        Ok(left) if left > SOON => findings.ok(check, format!("{what} is valid until {date}")),
        Ok(_) => findings.warn(check, format!("{what} expires soon, at {date}"), fix),
        Err(_) => findings.fault(check, format!("{what} expired at {date}"), fix),
    };
}
