//! A line of authorities that overlap, so that each is trusted long before and after it signs.

#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use anyhow::Context;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use serde::{Deserialize, Serialize};

/// For machines whose clocks are behind ours.
const BACKDATING: Duration = Duration::from_hours(1);

/// Oldest first. It is stored, so it may only gain defaults.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Authorities(Vec<Authority>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authority {
    name: String,
    /// In PEM, as is the key.
    certificate: String,
    key: String,
    created: SystemTime,
    signs_from: SystemTime,
    expires: SystemTime,
}

impl Authorities {
    /// Drops the expired ones, adds one if it is due, and says whether anything changed.
    pub(super) fn rotate(&mut self, now: SystemTime, lifetime: Duration) -> anyhow::Result<bool> {
        let count = self.0.len();
        self.0.retain(|authority| now < authority.expires);
        let mut notice = Duration::ZERO;
        if let Some(newest) = self.0.last() {
            let age = now.duration_since(newest.created).unwrap_or_default();
            let left = newest.expires.duration_since(now)?;
            if age < left && age < lifetime / 2 {
                return Ok(self.0.len() != count);
            }
            notice = (left / 2).min(lifetime / 4);
        }
        self.0.push(Authority::new(now, notice, lifetime)?);
        Ok(true)
    }

    /// When the newest does.
    pub(super) fn expires(&self) -> Option<SystemTime> {
        self.0.last().map(|newest| newest.expires)
    }

    /// What callers and agents trust.
    pub(super) fn bundle(&self) -> String {
        self.0.iter().map(|it| it.certificate.as_str()).collect()
    }

    pub(super) fn issue(
        &self,
        mut params: CertificateParams,
        key: &impl PublicKeyData,
        now: SystemTime,
        lifetime: Duration,
    ) -> anyhow::Result<Certificate> {
        let signer = self.0.iter().rfind(|it| it.signs_from <= now);
        let signer = signer.or(self.0.first()).context("there is no authority")?;
        params.not_before = (now - BACKDATING).into();
        params.not_after = signer.expires.min(now + lifetime).into();
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::new(describe(&signer.name), KeyPair::from_pem(&signer.key)?);
        Ok(params.signed_by(key, &issuer)?)
    }
}

impl Authority {
    fn new(now: SystemTime, notice: Duration, lifetime: Duration) -> anyhow::Result<Self> {
        // Some clients try only the first authority of a given name.
        let name = format!("Corelane authority {:.3}", Timestamp::try_from(now)?);
        let mut params = describe(&name);
        (params.not_before, params.not_after) =
            ((now - BACKDATING).into(), (now + lifetime).into());
        let key = KeyPair::generate()?;
        Ok(Self {
            name,
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            created: now,
            signs_from: now + notice,
            expires: now + lifetime,
        })
    }
}

fn describe(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}
