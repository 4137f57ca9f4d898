//! `-o json`.

use std::{
    io::{self, Write},
    path::Path,
};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

use crate::file::write_file;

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
        value.serialize(&mut Serializer::with_formatter(&mut *out, NoControls))?;
        writeln!(out)
    })
}

/// JSON lets the controls above ASCII's first 32 through, and some terminals obey them.
struct NoControls;

impl Formatter for NoControls {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|(_, it)| it.is_control()) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
