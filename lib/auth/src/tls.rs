//! TLS settings for both ends.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::{ParsedCertificate, WebPkiClientVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use crate::files::Certificates;

/// The name that agents know each other by. Asking for it makes a connection a peer's.
pub const AGENT_NAME: &str = "agent.corelane.invalid";
pub const HTTP2: &[u8] = b"h2";
pub const HTTP1: &[u8] = b"http/1.1";

pub type Identity = Arc<CertifiedKey>;

/// What a server asks of its clients.
#[derive(Clone, Copy)]
pub enum Clients<'a> {
    Anonymous,
    MayProve(&'a Certificates),
    MustProve(&'a Certificates),
}

/// Call it before kube, tonic or reqwest use TLS.
pub fn install_provider() {
    // It fails only if there is one already.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

#[allow(
    deprecated,
    reason = "kube and tonic use ring, and one library is enough"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn identity(chain: Certificates, key: PrivateKeyDer<'static>) -> anyhow::Result<Identity> {
    let identity = CertifiedKey::from_der(chain, key, &provider());
    let identity = identity.context("the key does not suit the first certificate")?;
    Ok(Arc::new(identity))
}

pub fn server(identity: &Identity, clients: Clients) -> anyhow::Result<Arc<ServerConfig>> {
    let verifier = |authorities| {
        roots(authorities)
            .map(|roots| WebPkiClientVerifier::builder_with_provider(roots, provider()))
    };
    let verifier = match clients {
        Clients::Anonymous => WebPkiClientVerifier::no_client_auth(),
        Clients::MayProve(trusted) => verifier(trusted)?.allow_unauthenticated().build()?,
        Clients::MustProve(trusted) => verifier(trusted)?.build()?,
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
    config.alpn_protocols = vec![HTTP2.into(), HTTP1.into(), b"http/1.0".into()];
    Ok(Arc::new(config))
}

pub fn client(
    trusted: &Certificates,
    identity: Option<&Identity>,
    protocol: &[u8],
) -> anyhow::Result<Arc<ClientConfig>> {
    let verifier = Trusted {
        authorities: WebPkiServerVerifier::builder_with_provider(roots(trusted)?, provider())
            .build()?,
        certificates: trusted.clone(),
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity.cloned().map(SingleCertAndKey::from) {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config))
}

/// The authorities that this machine trusts.
pub fn system_authorities() -> Certificates {
    rustls_native_certs::load_native_certs().certs
}

/// Whom a certificate names, and until when.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Its common name, or else its first DNS name.
    pub name: String,
    pub expires: SystemTime,
}

impl Holder {
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        let (_, certificate) = parse_x509_certificate(certificate).ok()?;
        let common = certificate.subject().iter_common_name().next();
        let name = common.and_then(|name| name.as_str().ok()).or_else(|| {
            let names = certificate.subject_alternative_name().ok()??.value;
            names.general_names.iter().find_map(|name| match name {
                GeneralName::DNSName(name) => Some(*name),
                _ => None,
            })
        });
        let seconds = certificate.validity().not_after.timestamp();
        Some(Self {
            name: name.unwrap_or_default().to_owned(),
            expires: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.try_into().ok()?),
        })
    }
}

fn roots(trusted: &Certificates) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    ensure!(!roots.is_empty(), "there is no usable authority to trust");
    Ok(Arc::new(roots))
}

/// Takes a certificate that an authority signed or, as curl does, one that is itself listed.
/// `openssl req -x509` marks its certificates as authorities, and webpki refuses those from a server.
#[derive(Debug)]
struct Trusted {
    authorities: Arc<WebPkiServerVerifier>,
    certificates: Certificates,
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_current =
            || parse_x509_certificate(shown).is_ok_and(|(_, it)| it.validity().is_valid());
        if !(self.certificates.iter().any(|it| it == shown) && is_current()) {
            return (self.authorities).verify_server_cert(shown, chain, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.authorities).verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.authorities).verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.authorities.supported_verify_schemes()
    }
}
