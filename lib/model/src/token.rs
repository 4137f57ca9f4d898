//! ServiceAccount tokens. A revision says which it needs, and never holds one.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// What to ask the API server for, in the function's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenRequest {
    pub service_account: String,
    pub audience: String,
    pub lifetime: Duration,
}

/// A directory with one file, which always holds the latest token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenMount {
    pub path: String,
    pub file: String,
    pub request: TokenRequest,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub request: TokenRequest,
    pub value: String,
    /// Since the Unix epoch.
    pub expires: Duration,
}

impl fmt::Display for TokenRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (account, audience) = (&self.service_account, &self.audience);
        write!(f, "token of the ServiceAccount {account} for {audience}")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").field(&self.request).finish()
    }
}
