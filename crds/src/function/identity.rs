//! How a Function asks for a token.

use std::time::Duration;

use corelane_model::{TokenMount, TokenRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::{Audience, Count, FileName};

/// The API server gives none shorter.
type Seconds = Count<600, 86_400>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct TokenSpec {
    /// Who will accept the token, such as sts.amazonaws.com.
    audience: Audience,
    /// How long each token is valid. The file gets a new one by half of this time.
    #[serde(default = "default_seconds")]
    expiration_seconds: Seconds,
    /// The file's name in the directory.
    #[serde(default = "default_path")]
    path: FileName,
}

impl TokenSpec {
    pub(crate) fn resolve(&self, directory: &str, service_account: &str) -> TokenMount {
        TokenMount {
            path: directory.to_owned(),
            file: self.path.to_string(),
            request: TokenRequest {
                service_account: service_account.to_owned(),
                audience: self.audience.to_string(),
                lifetime: Duration::from_secs(self.expiration_seconds.0 as u64),
            },
        }
    }
}

fn default_seconds() -> Seconds {
    Count(3600)
}

fn default_path() -> FileName {
    FileName("token".to_owned())
}
