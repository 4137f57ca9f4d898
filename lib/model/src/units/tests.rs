use proptest::prelude::*;
use regex::Regex;

use super::*;

#[test]
fn reads_what_people_write() {
    assert_eq!(parse_duration("1m30.5s"), Ok(Duration::from_millis(90_500)));
    assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
    assert_eq!(parse_bytes("1.5Gi"), Ok(3 << 29));
    assert_eq!(parse_bytes("1G"), Ok(1_000_000_000));
    assert_eq!(parse_bytes("0.1Ki"), Ok(103));
    assert_eq!(format_bytes(256 << 20), "256Mi");
    assert_eq!(format_duration(Duration::from_secs(90)), "90s");
}

#[test]
fn refuses_overflow() {
    assert!(parse_duration("9999999999h").is_err());
    assert!(parse_bytes("99999999999Ti").is_err());
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn what_is_formatted_reads_back(amount: u64, shift in 0..64u32) {
        let amount = amount >> shift << shift;
        prop_assert_eq!(parse_bytes(&format_bytes(amount)), Ok(amount));
        let duration = Duration::from_nanos(amount);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn the_parsers_agree_with_the_schema(text in "([0-9]{0,2}\\.?[0-9]?(h|ms?|s|µs|Mi|G|k|K|[-+ e])?){1,2}") {
        let matches = |pattern| Regex::new(pattern).unwrap().is_match(&text);
        prop_assert_eq!(parse_duration(&text).is_ok(), matches(DURATION_PATTERN));
        prop_assert_eq!(parse_bytes(&text).is_ok(), matches(BYTES_PATTERN));
    }

    #[test]
    fn no_text_panics(text in "[0-9.]{0,40}\\PC{0,4}") {
        let _ = (parse_duration(&text), parse_bytes(&text));
    }
}
