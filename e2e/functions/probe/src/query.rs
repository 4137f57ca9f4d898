use std::{str::FromStr, time::Duration};

use anyhow::{Context, Result, anyhow};
use hyper::Uri;

pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn of(uri: &Uri) -> Self {
        let query = uri.query().unwrap_or_default().as_bytes();
        Self(form_urlencoded::parse(query).into_owned().collect())
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let pairs = self.0.iter().filter(move |(key, _)| key == name);
        pairs.map(|(_, value)| value.as_str())
    }

    pub(crate) fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| anyhow!("bad {name}: {text:?}"));
        self.all(name).next().map(parse).transpose()
    }

    pub(crate) fn required<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.optional(name)?;
        value.with_context(|| format!("the query lacks {name}"))
    }

    pub(crate) fn millis(&self, name: &str) -> Result<Duration> {
        self.required(name).map(Duration::from_millis)
    }
}
