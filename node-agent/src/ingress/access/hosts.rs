//! Functions' host names, `name.namespace.DOMAIN`, and the certificates that cover them.

use std::{collections::HashMap, sync::Arc};

use corelane_auth::tls::Identity;
use corelane_crds::Domain;
use http::{HeaderMap, Uri, header::HOST, uri::Authority};
use parking_lot::RwLock;
use rustls::{ServerConfig, sign::SingleCertAndKey};

/// By namespace, as a wildcard covers one label.
pub(crate) type HostCertificates = RwLock<HashMap<String, Identity>>;

pub(super) struct Hosts {
    domain: Domain,
    /// `None` if the user's own certificate serves.
    certificates: Option<HostCertificates>,
}

impl Hosts {
    pub(super) fn new(domain: Domain, has_own_certificate: bool) -> Self {
        Self {
            domain,
            certificates: (!has_own_certificate).then(RwLock::default),
        }
    }

    /// The function that a request's host names, if that is in the domain.
    pub(super) fn function_of(&self, uri: &Uri, headers: &HeaderMap) -> Option<String> {
        let in_header = || Authority::try_from(headers.get(HOST)?.as_bytes()).ok();
        self.function_at(uri.authority().cloned().or_else(in_header)?.host())
    }

    pub(super) fn certificates(&self) -> Option<&HostCertificates> {
        self.certificates.as_ref()
    }

    /// `usual` with the certificate of the namespace that a client asks for, if we have it.
    pub(super) fn server_config(
        &self,
        host: &str,
        usual: &ServerConfig,
    ) -> Option<Arc<ServerConfig>> {
        let function = self.function_at(host)?;
        let (namespace, _) = function.split_once('/')?;
        let identity = self.certificates()?.read().get(namespace)?.clone();
        let mut config = usual.clone();
        config.cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        Some(config.into())
    }

    /// `None` for a host outside the domain. Inside it, a name of another form is no function's.
    fn function_at(&self, host: &str) -> Option<String> {
        let labels = self.domain.labels_before(host)?;
        let (name, namespace) = labels.split_once('.').unwrap_or(("*", &labels));
        Some(format!("{namespace}/{name}"))
    }
}
