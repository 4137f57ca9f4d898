use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use corelane_fuzz::{bytes, fields, text};
use serde_json::json;

use crate::{
    files,
    jwt::{Keys, claims_audience},
    tls::Holder,
};

/// No key set and token that a fuzzer makes up can hold a good signature.
#[test]
fn token_and_key_set() {
    let part = BASE64.encode([7; 32]);
    let keys = json!({"keys": [
        {"kty": "EC", "kid": "a", "crv": "P-256", "x": part, "y": part},
        {"kty": "RSA", "kid": "b", "n": part, "e": "AQAB"},
    ]});
    let claims = json!({"aud": ["corelane"], "exp": u32::MAX, "sub": "a"});
    let examples = [("ES256", "a"), ("RS256", "b"), ("HS256", "b")].map(|(alg, kid)| {
        let header = json!({"alg": alg, "kid": kid});
        format!("{header}\0{claims}\0{}\0{keys}", "s".repeat(64))
    });
    text(&examples, |input| {
        let [header, claims, signature, keys] = fields(input);
        let token = [header, claims, signature].map(|it| BASE64.encode(it));
        let keys = Keys::parse(keys).unwrap_or_default();
        for token in [&token.join("."), header].map(str::as_bytes) {
            claims_audience(token, "corelane");
            assert!(!matches!(keys.verify(token, "corelane"), Ok(Some(_))));
        }
    });
}

#[test]
fn certificate() {
    let made = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
    let examples = [made.cert.der().to_vec(), made.cert.pem().into_bytes()];
    bytes(&examples, |input| {
        Holder::of(&input.into());
        let pem = String::from_utf8_lossy(input);
        assert!(files::certificates(&pem).is_err() || pem.contains("BEGIN CERTIFICATE"));
    });
}
