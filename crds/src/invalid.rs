use std::fmt::Display;

use corelane_model::text::excerpt;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A mistake in one field of a resource. It never quotes a Secret's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self {
            field: excerpt(field),
            message: excerpt(message),
        }
    }
}

/// Reads `value`, which stands at `field`.
pub(crate) fn parse<T: DeserializeOwned>(field: &str, value: &Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let path = format!("{field}.{path}");
        let message = error.inner().to_string();
        let scalar = message.contains("` ") || message.contains("`,");
        let hint = match scalar && message.ends_with("expected a string") {
            true => ": put it in quotes",
            false => "",
        };
        Invalid::new(path.trim_matches('.'), message + hint)
    })
}

pub(crate) fn ensure(holds: bool, field: impl Display, message: &str) -> Result<(), Invalid> {
    match holds {
        true => Ok(()),
        false => Err(Invalid::new(field, message)),
    }
}
