//! A fuzz target is a unit test, in a module named `fuzz`, that calls [`bytes`] or [`text`].
//!
//! `cargo test` runs it on its examples and on every start of them, so it cannot rot.
//! `make fuzz` instruments our own crates, and hands the same test to libFuzzer.

#[cfg(fuzzing)]
mod libfuzzer;

/// `check` must not panic, whatever it is given.
pub fn bytes(examples: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    let examples: Vec<_> = examples.iter().map(AsRef::as_ref).collect();
    for example in &examples {
        (0..=example.len()).for_each(|end| check(&example[..end]));
    }
    #[cfg(fuzzing)]
    libfuzzer::run(&examples, &check);
}

pub fn text(examples: &[impl AsRef<[u8]>], check: impl Fn(&str)) {
    bytes(examples, |input| check(&String::from_utf8_lossy(input)));
}

/// Takes several inputs from one, at its first NULs. Those that it lacks are empty.
pub fn fields<const N: usize>(input: &str) -> [&str; N] {
    let mut fields = input.splitn(N, '\0');
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

/// The `proptest_config` of every property test, which makes each run try the same cases.
/// As a macro, it keeps proptest and its features out of the programs' builds.
#[macro_export]
macro_rules! seeded {
    () => {
        ::proptest::test_runner::Config {
            rng_seed: ::proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    };
}
