use crate::Micros;

/// The median, or 0 of nothing.
pub fn median(times: Vec<Micros>) -> Micros {
    if times.is_empty() {
        return 0;
    }
    let mut values: Vec<f64> = times.into_iter().map(|time| time as f64).collect();
    let [median] = quantiles(&mut values, [0.5]);
    median.round() as Micros
}

/// Interpolates between ranks, as NumPy and spreadsheets do. `fractions` ascend, so that each
/// selection need look only above the last one.
pub(crate) fn quantiles<const N: usize>(values: &mut [f64], fractions: [f64; N]) -> [f64; N] {
    let last = values.len() - 1;
    let mut settled = 0;
    fractions.map(|fraction| {
        let rank = fraction * last as f64;
        let index = rank as usize;
        let (_, &mut low, above) =
            values[settled..].select_nth_unstable_by(index - settled, f64::total_cmp);
        settled = index;
        let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
        low + (high - low) * rank.fract()
    })
}
