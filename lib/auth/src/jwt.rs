//! Checks a token's signature, audience and expiry, with no request to anybody.

mod provider;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use anyhow::Context;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, dangerous, errors::ErrorKind, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;

use crate::Refusal;

/// Several times a ServiceAccount token.
const MAX_TOKEN_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Claims {
    #[serde(rename = "sub")]
    pub subject: String,
    /// In Unix seconds.
    #[serde(rename = "exp")]
    pub expires: u64,
}

/// The API server's public keys, by id.
#[derive(Default)]
pub struct Keys(HashMap<String, DecodingKey>);

impl Keys {
    /// Takes a JWK Set, and passes over keys of a kind that it does not know.
    pub fn parse(json: &str) -> anyhow::Result<Self> {
        let set: Value = serde_json::from_str(json).context("the key set is not JSON")?;
        let listed = set["keys"].as_array().context("the key set has no keys")?;
        let keys = listed.iter().filter_map(|key| {
            let key = Jwk::deserialize(key).ok()?;
            let decoding = DecodingKey::from_jwk(&key).ok()?;
            Some((key.common.key_id?, decoding))
        });
        Ok(Self(keys.collect()))
    }

    /// `None` if the token names a key that is not here.
    pub fn verify(&self, token: &[u8], audience: &str) -> Result<Option<Claims>, Refusal> {
        let header = (token.len() <= MAX_TOKEN_BYTES).then(|| jsonwebtoken::decode_header(token));
        let named = (header.and_then(Result::ok)).and_then(|it| Some((it.alg, it.kid?)));
        let Some((algorithm @ (Algorithm::RS256 | Algorithm::ES256 | Algorithm::ES384), id)) =
            named
        else {
            return Err(Refusal::unauthenticated(
                "the credential is not a ServiceAccount token signed with RS256, ES256 or ES384",
            ));
        };
        let Some(key) = self.0.get(&id) else {
            return Ok(None);
        };
        let mut validation = Validation::new(algorithm);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["aud", "exp", "sub"]);
        validation.leeway = 0;
        provider::install();
        match jsonwebtoken::decode(token, key, &validation) {
            Ok(token) => Ok(Some(token.claims)),
            Err(error) => Err(match error.kind() {
                ErrorKind::ExpiredSignature => expired(),
                ErrorKind::InvalidAudience => Refusal::unauthenticated(format!(
                    "the token is not valid for the audience {audience}"
                )),
                _ => foreign(),
            }),
        }
    }
}

/// Whether the token says that it is for this audience. That proves nothing.
pub fn claims_audience(token: &[u8], audience: &str) -> bool {
    #[derive(Deserialize)]
    struct Addressed {
        aud: Value,
    }
    let claims = (token.len() <= MAX_TOKEN_BYTES).then(|| dangerous::insecure_decode_claims(token));
    match claims {
        Some(Ok(Addressed {
            aud: Value::Array(all),
        })) => all.iter().any(|it| it == audience),
        Some(Ok(Addressed { aud })) => aud == audience,
        _ => false,
    }
}

pub(crate) fn expired() -> Refusal {
    Refusal::unauthenticated("the token has expired")
}

pub(crate) fn foreign() -> Refusal {
    Refusal::unauthenticated("the token is not one that this cluster issued")
}
