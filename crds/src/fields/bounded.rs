//! Numbers, sizes, durations and lists within limits.

use std::{ops::Deref, time::Duration};

use corelane_model::units::{
    BYTES_PATTERN, DURATION_PATTERN, MAX_LENGTH, format_bytes, format_duration, parse_bytes,
    parse_duration,
};
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use super::{inline_schema, rules};

/// Reads a scalar, or says what is allowed in its place.
fn read<'de, D: Deserializer<'de>, T>(
    from: D,
    hint: fn() -> String,
    valid: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(from)?;
    valid(&value).ok_or_else(|| D::Error::custom(format!("{:.80} {}", value.to_string(), hint())))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Count<const MIN: usize, const MAX: usize>(pub(crate) usize);

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let hint = || format!("must be a whole number from {MIN} to {MAX}, without quotes");
        read(from, hint, |value| {
            let count = usize::try_from(value.as_u64()?).ok()?;
            (MIN..=MAX).contains(&count).then_some(Self(count))
        })
    }
}

impl<const MIN: usize, const MAX: usize> JsonSchema for Count<MIN, MAX> {
    inline_schema!(|_| json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX}));
}

/// In bytes, up to 1024Ti.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size<const MIN: u64>(pub(crate) u64);

const MAX_SIZE: u64 = 1 << 50;

impl<const MIN: u64> Size<MIN> {
    fn hint() -> String {
        let (min, max) = (format_bytes(MIN), format_bytes(MAX_SIZE));
        format!(
            "must be a size from {min} to {max}, in Ki, Mi, Gi, Ti, k, M, G or T, such as 256Mi"
        )
    }
}

impl<'de, const MIN: u64> Deserialize<'de> for Size<MIN> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read(from, Self::hint, |value| {
            let bytes = value
                .as_u64()
                .or_else(|| parse_bytes(value.as_str()?).ok())?;
            (MIN..=MAX_SIZE).contains(&bytes).then_some(Self(bytes))
        })
    }
}

impl<const MIN: u64> Serialize for Size<MIN> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format_bytes(self.0))
    }
}

impl<const MIN: u64> JsonSchema for Size<MIN> {
    inline_schema!(|_| {
        let rule = format!(
            "type(self) == int ? self >= {MIN} && self <= {MAX_SIZE} : \
             size(self) <= {MAX_LENGTH} && self.matches(r'{BYTES_PATTERN}') && \
             quantity(self).isGreaterThan(quantity('{}')) && \
             !quantity(self).isGreaterThan(quantity('{MAX_SIZE}'))",
            MIN - 1
        );
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": rules(&[(&rule, &Self::hint())]),
        })
    });
}

/// From a millisecond to a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span(pub(crate) Duration);

impl Span {
    const MIN: Duration = Duration::from_millis(1);
    const MAX: Duration = Duration::from_hours(24);

    fn hint() -> String {
        let (min, max) = (format_duration(Self::MIN), format_duration(Self::MAX));
        format!("must be a duration from {min} to {max}, in ms, s, m or h, such as 90s or 1m30s")
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read(from, Self::hint, |value| {
            let span = parse_duration(value.as_str()?).ok()?;
            (Self::MIN..=Self::MAX)
                .contains(&span)
                .then_some(Self(span))
        })
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format_duration(self.0))
    }
}

impl JsonSchema for Span {
    inline_schema!(|_| {
        let (min, max) = (format_duration(Self::MIN), format_duration(Self::MAX));
        let rule = format!(
            "self.matches(r'{DURATION_PATTERN}') && \
             duration(self) >= duration('{min}') && duration(self) <= duration('{max}')"
        );
        json_schema!({
            "type": "string",
            "maxLength": MAX_LENGTH,
            "x-kubernetes-validations": rules(&[(&rule, &Self::hint())]),
        })
    });
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct List<T, const MAX: usize>(Vec<T>);

impl<T, const MAX: usize> List<T, MAX> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn strings<C: FromIterator<String>>(&self) -> C
    where
        T: ToString,
    {
        self.iter().map(T::to_string).collect()
    }
}

impl<T, const MAX: usize> Default for List<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MAX: usize> Deref for List<T, MAX> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for List<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let items = Vec::deserialize(from)?;
        match items.len() <= MAX {
            true => Ok(Self(items)),
            false => Err(D::Error::custom(format!("must have at most {MAX} items"))),
        }
    }
}

impl<T: JsonSchema, const MAX: usize> JsonSchema for List<T, MAX> {
    inline_schema!(|generator| {
        json_schema!({"type": "array", "maxItems": MAX, "items": generator.subschema_for::<T>()})
    });
}
