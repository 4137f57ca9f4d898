//! Durations and sizes as Kubernetes writes them.

#[cfg(test)]
mod tests;

use std::time::Duration;

const NANOS: [(&str, u64); 7] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("ns", 1),
];

const BYTES: [(&str, u64); 9] = [
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
    ("T", 1_000_000_000_000),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("k", 1_000),
    ("", 1),
];

pub const MAX_LENGTH: usize = 32;
pub const DURATION_PATTERN: &str = r"^([0-9]+(\.[0-9]+)?(h|m|s|ms|us|µs|ns))+$";
pub const BYTES_PATTERN: &str = r"^[0-9]+(\.[0-9]+)?(Ti|Gi|Mi|Ki|T|G|M|k)?$";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("{0:?} is not a duration: write a number and ms, s, m or h, such as 90s or 1m30s")]
    Duration(String),
    #[error("{0:?} is not a size: write a number and Ki, Mi, Gi, Ti, k, M, G or T, such as 256Mi")]
    Bytes(String),
}

/// Reads Go's syntax, such as `1.5s` or `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let sum = || {
        let (mut nanos, mut rest) = take_amount(text, &NANOS, u128::checked_div)?;
        while !rest.is_empty() {
            let (more, after) = take_amount(rest, &NANOS, u128::checked_div)?;
            (nanos, rest) = (nanos.checked_add(more)?, after);
        }
        Some(Duration::from_nanos(nanos))
    };
    sum().ok_or_else(|| UnitError::Duration(excerpt(text)))
}

/// Reads a Kubernetes quantity, such as `256Mi` or `1.5G`, and rounds it up to whole bytes.
pub fn parse_bytes(text: &str) -> Result<u64, UnitError> {
    match take_amount(text, &BYTES, |a, b| Some(a.div_ceil(b))) {
        Some((bytes, "")) => Ok(bytes),
        _ => Err(UnitError::Bytes(excerpt(text))),
    }
}

/// In the largest unit that is exact, such as `256Mi`.
pub fn format_bytes(bytes: u64) -> String {
    format_amount(bytes, &BYTES).unwrap_or_else(|| "0".into())
}

/// In the largest unit that is exact, such as `90s`.
pub fn format_duration(duration: Duration) -> String {
    let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
    format_amount(nanos, &NANOS).unwrap_or_else(|| "0s".into())
}

fn format_amount(amount: u64, units: &[(&str, u64)]) -> Option<String> {
    let exact = |(_, size): &&(&str, u64)| amount > 0 && amount.is_multiple_of(*size);
    let (unit, size) = units
        .iter()
        .filter(exact)
        .min_by_key(|(_, size)| amount / size)?;
    Some(format!("{}{unit}", amount / size))
}

/// Splits one number and its unit off the front of `text`.
fn take_amount<'a>(
    text: &'a str,
    units: &[(&str, u64)],
    divide: fn(u128, u128) -> Option<u128>,
) -> Option<(u64, &'a str)> {
    if text.chars().nth(MAX_LENGTH).is_some() {
        return None;
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (number, rest) = text.split_at(text.find(|c| !numeric(c)).unwrap_or(text.len()));
    let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
    let (_, size) = units.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let scale = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    let scaled =
        (whole.parse::<u128>().ok()?.checked_mul(scale)?).checked_add(fraction.parse().ok()?)?;
    let amount = divide(scaled.checked_mul(u128::from(*size))?, scale)?;
    Some((u64::try_from(amount).ok()?, rest))
}

fn excerpt(text: &str) -> String {
    text.chars().take(MAX_LENGTH + 1).collect()
}
