//! `-o json`.

use std::{io::Write, path::Path};

use serde::Serialize;

use crate::output::write_file;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// What to print
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Kind::Text)]
    #[arg(ignore_case = true)]
    output: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Text,
    Json,
}

impl Format {
    pub(crate) fn is_json(self) -> bool {
        self.output == Kind::Json
    }
}

/// For JSON, where a field that a message leaves empty is null.
pub(crate) fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

pub(crate) fn print_text(text: &str) -> anyhow::Result<()> {
    write_file(Path::new("-"), |out| out.write_all(text.as_bytes()))
}

/// On one line, so that a stream of them is JSON Lines.
pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    write_file(Path::new("-"), |out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}
