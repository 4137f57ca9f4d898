//! Users' files as text, and errors that point into them.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_GIB: u64 = 2;

/// What is wrong with a file, and where.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct InputError {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

/// The text of a file.
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let name = path.display().to_string();
        match read_bounded(path) {
            Ok(bytes) => Self::new(name, bytes),
            Err(error) => Err(InputError {
                file: name,
                line: None,
                cause: error.to_string(),
            }),
        }
    }

    /// `bytes` are UTF-8, or what their byte-order mark says.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self, InputError> {
        let bytes = bytes.into();
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = match text {
            // Spares a large file a copy.
            Cow::Borrowed(text) if text.len() == bytes.len() => {
                String::from_utf8(bytes).unwrap_or_default()
            }
            text => text.into_owned(),
        };
        let name = name.into();
        let source = Self { name, text };
        if malformed {
            let offset = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(source.error_at(offset, "this is not UTF-8 text; save the file as UTF-8"));
        }
        Ok(source)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn error(&self, cause: impl Display) -> InputError {
        InputError {
            file: self.name.clone(),
            line: None,
            cause: cause.to_string(),
        }
    }

    pub(crate) fn error_at(&self, offset: usize, cause: impl Display) -> InputError {
        InputError {
            line: Some(self.line_at(offset)),
            ..self.error(cause)
        }
    }

    /// The first line with content at or after a byte offset. Lines end in LF, CRLF or CR.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        let bytes = self.text.as_bytes();
        let is_end = |byte: &&u8| matches!(byte, b'\r' | b'\n');
        let before = &bytes[..offset + bytes[offset..].iter().take_while(is_end).count()];
        let pairs = before.windows(2).filter(|pair| pair == b"\r\n").count();
        1 + before.iter().filter(is_end).count() - pairs
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let limit = MAX_GIB << 30;
    let too_large = || io::Error::other(format!("the file is over the limit of {MAX_GIB} GiB"));
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > limit {
        return Err(too_large());
    }
    // A pipe has no size to go by.
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}
