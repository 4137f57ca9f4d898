//! Percent-encodes what lenient clients leave raw in a path or a query, and `http::Uri` refuses.

use std::borrow::Cow;

use percent_encoding::percent_encode_byte;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Path,
    Query,
}

impl Part {
    /// What stands for `byte`, if it cannot stand for itself.
    pub(super) fn escape(self, byte: u8) -> Option<&'static str> {
        let is_refused = matches!(
            (self, byte),
            (_, b'<' | b'>' | 0x80..) | (Self::Path, b'`') | (Self::Query, b'"')
        );
        is_refused.then(|| percent_encode_byte(byte))
    }

    pub(super) fn after(self, byte: u8) -> Self {
        if byte == b'?' { Self::Query } else { self }
    }
}

pub(super) fn escape(target: &str) -> Cow<'_, str> {
    let escapes = target.bytes().scan(Part::Path, |part, byte| {
        *part = part.after(byte);
        Some((byte, part.escape(byte)))
    });
    if escapes.clone().all(|(_, escape)| escape.is_none()) {
        return target.into();
    }
    let mut escaped = String::new();
    for (byte, escape) in escapes {
        match escape {
            Some(escape) => escaped.push_str(escape),
            None => escaped.push(byte.into()),
        }
    }
    escaped.into()
}
