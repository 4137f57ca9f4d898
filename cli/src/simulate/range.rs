use clap::builder::RangedU64ValueParser;

pub(super) fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    (1..=most as u64).into()
}
