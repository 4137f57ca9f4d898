use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use proptest::prelude::*;
use ring::{
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    },
};
use serde_json::{Value, json};

use super::{Keys, claims_audience, expired, foreign};

struct Issuer {
    algorithm: &'static str,
    key: EcdsaKeyPair,
    keys: Keys,
}

impl Issuer {
    fn new(algorithm: &'static str) -> Self {
        let (curve, signing) = match algorithm {
            "ES256" => ("P-256", &ECDSA_P256_SHA256_FIXED_SIGNING),
            _ => ("P-384", &ECDSA_P384_SHA384_FIXED_SIGNING),
        };
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(signing, &random).unwrap();
        let key = EcdsaKeyPair::from_pkcs8(signing, pkcs8.as_ref(), &random).unwrap();
        let point = &key.public_key().as_ref()[1..];
        let (x, y) = point.split_at(point.len() / 2);
        let (x, y) = (BASE64.encode(x), BASE64.encode(y));
        let set = json!({"keys": [
            {"kty": "novel", "kid": "other"},
            {"kty": "EC", "kid": "one", "use": "sig", "alg": algorithm, "crv": curve, "x": x, "y": y},
        ]});
        let keys = Keys::parse(&set.to_string()).unwrap();
        Self {
            algorithm,
            key,
            keys,
        }
    }

    fn sign(&self, claims: &Value) -> Vec<u8> {
        self.sign_as(&json!({"alg": self.algorithm, "kid": "one"}), claims)
    }

    fn sign_as(&self, header: &Value, claims: &Value) -> Vec<u8> {
        let message = [header, claims].map(|it| BASE64.encode(it.to_string()));
        let message = message.join(".");
        let signature = self.key.sign(&SystemRandom::new(), message.as_bytes());
        format!("{message}.{}", BASE64.encode(signature.unwrap())).into()
    }
}

fn claims() -> Value {
    json!({"sub": "ada", "aud": ["corelane"], "exp": 1_u64 << 40})
}

#[test]
fn both_curves_verify_and_another_key_does_not() {
    for algorithm in ["ES256", "ES384"] {
        let issuer = Issuer::new(algorithm);
        let verified = issuer.keys.verify(&issuer.sign(&claims()), "corelane");
        assert_eq!(verified.unwrap().unwrap().subject, "ada");
        let forged = Issuer::new(algorithm).sign(&claims());
        assert_eq!(issuer.keys.verify(&forged, "corelane"), Err(foreign()));
    }
}

#[test]
fn every_claim_is_needed_and_checked() {
    let issuer = Issuer::new("ES256");
    let verify = |name: &str, value: Option<Value>| {
        let mut claims = claims();
        let all = claims.as_object_mut().unwrap();
        all.remove(name);
        all.extend(value.map(|value| (name.to_owned(), value)));
        issuer.keys.verify(&issuer.sign(&claims), "corelane")
    };
    for name in ["sub", "aud", "exp"] {
        assert!(verify(name, None).is_err(), "{name}");
    }
    assert_eq!(verify("exp", Some(json!(1000))), Err(expired()));
    let refusal = verify("aud", Some(json!(["api"]))).unwrap_err();
    assert!(refusal.to_string().contains("audience corelane"));
}

#[test]
fn the_header_cannot_choose_a_weaker_check() {
    let issuer = Issuer::new("ES256");
    let verify = |header| (issuer.keys).verify(&issuer.sign_as(&header, &claims()), "corelane");
    for algorithm in ["none", "HS256", "RS256", "ES384"] {
        assert!(verify(json!({"alg": algorithm, "kid": "one"})).is_err());
    }
    assert_eq!(verify(json!({"alg": "ES256", "kid": "two"})), Ok(None));
}

#[test]
fn a_token_for_us_is_told_from_a_functions_own() {
    let issuer = Issuer::new("ES256");
    let is_ours = |aud| claims_audience(&issuer.sign(&json!({"aud": aud})), "corelane");
    assert!(is_ours(json!("corelane")) && is_ours(json!(["api", "corelane"])));
    assert!(!is_ours(json!("shop")) && !claims_audience(b"opaque", "corelane"));
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn no_changed_token_is_accepted(place: prop::sample::Index, byte: u8) {
        let issuer = Issuer::new("ES256");
        let mut token = issuer.sign(&claims());
        let changed = place.get_mut(&mut token);
        prop_assume!(*changed != byte);
        *changed = byte;
        prop_assert!(!matches!(issuer.keys.verify(&token, "corelane"), Ok(Some(_))));
    }
}
