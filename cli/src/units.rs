//! Figures for people to read.

/// To three digits.
pub(crate) fn time(micros: u64) -> String {
    let (value, unit) = match micros {
        ..1000 => return format!("{micros} µs"),
        1000..999_500 => (micros as f64 / 1e3, "ms"),
        999_500..120_000_000 => (micros as f64 / 1e6, "s"),
        120_000_000..7_200_000_000 => (micros as f64 / 6e7, "min"),
        _ => (micros as f64 / 3.6e9, "h"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}
