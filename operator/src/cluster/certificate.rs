//! The certificate that agents trust. The first replica to start makes it.

use anyhow::Context;
use corelane_crds::{DEFAULT_POLICY, FunctionPolicy, Source};
use corelane_proto::control::SERVER_NAME;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, Patch, PostParams},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::{Cluster, apply, tolerate};

const AUTHORITY: &str = "ca.crt";
const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";

/// In PEM.
pub(crate) struct Certificate {
    pub(crate) chain: String,
    pub(crate) key: String,
}

impl Cluster {
    /// Also publishes its authority, in a ConfigMap that agents mount.
    pub(crate) async fn certificate(&self) -> anyhow::Result<Certificate> {
        let name = self.own_name("operator-tls");
        let secrets = self.own_secrets();
        if secrets.get_opt(&name).await?.is_none() {
            // Its absence marks the first start, so a default that users delete stays away.
            self.create_default_policy().await?;
            let secret = self.issue(&name)?;
            tolerate(409, secrets.create(&PostParams::default(), &secret).await)?;
        }
        let secret = Source::from(secrets.get(&name).await?);
        let pem = |key: &str| {
            let text = secret
                .data
                .get(key)
                .map(|pem| String::from_utf8_lossy(pem).into_owned());
            text.with_context(|| format!("the Secret {name} has no {key}: delete it"))
        };

        let name = self.own_name("ca");
        let published = ConfigMap {
            metadata: self.own_metadata(&name),
            data: Some([(AUTHORITY.into(), pem(AUTHORITY)?)].into()),
            ..ConfigMap::default()
        };
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.names.namespace);
        maps.patch(&name, &apply(), &Patch::Apply(published))
            .await?;
        Ok(Certificate {
            chain: pem(CHAIN)?,
            key: pem(KEY)?,
        })
    }

    /// The authority signs this one certificate, and its key is then forgotten.
    fn issue(&self, name: &str) -> Result<Secret, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority
            .distinguished_name
            .push(DnType::CommonName, "Corelane authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let mut server = CertificateParams::new([SERVER_NAME.to_owned()])?;
        server
            .distinguished_name
            .push(DnType::CommonName, SERVER_NAME);
        let key = KeyPair::generate()?;
        let files = [
            (AUTHORITY.into(), authority.pem()),
            (CHAIN.into(), server.signed_by(&key, &authority)?.pem()),
            (KEY.into(), key.serialize_pem()),
        ];
        Ok(Secret {
            metadata: self.own_metadata(name),
            type_: Some("kubernetes.io/tls".into()),
            string_data: Some(files.into()),
            ..Secret::default()
        })
    }

    async fn create_default_policy(&self) -> kube::Result<()> {
        let resource = ApiResource::erase::<FunctionPolicy>(&());
        let policies = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        if !policies
            .list(&ListParams::default().limit(1))
            .await?
            .items
            .is_empty()
        {
            return Ok(());
        }
        // With an empty spec we own no field, so users' edits never conflict with ours.
        let policy = DynamicObject::new(DEFAULT_POLICY, &resource).data(json!({"spec": {}}));
        tolerate(409, policies.create(&PostParams::default(), &policy).await)
    }
}
