//! How a function marks the end of its reply's body (RFC 9112, section 6).

#[cfg(test)]
mod fuzz;

use http::{
    HeaderMap, StatusCode,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
};

/// For a body of no declared length. An error is a transfer coding that would stay on it.
///
/// We send no `TE`, so a server may use no coding but `chunked`.
pub(super) fn is_chunked(headers: &HeaderMap) -> Result<bool, &[u8]> {
    let lines = headers.get_all(TRANSFER_ENCODING).iter();
    let codings = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    let mut is_chunked = false;
    for coding in codings.map(<[u8]>::trim_ascii) {
        if coding.eq_ignore_ascii_case(b"chunked") {
            is_chunked = true;
        } else if is_chunked || !coding.eq_ignore_ascii_case(b"identity") {
            return Err(coding);
        }
    }
    Ok(is_chunked)
}

/// Leaves a `Content-Length` that strict clients accept (RFC 9110, section 8.6).
pub(super) fn tidy_length(status: StatusCode, headers: &mut HeaderMap) {
    let mut lines = headers.get_all(CONTENT_LENGTH).iter();
    let Some(first) = lines.next().map(|line| line.as_bytes()) else {
        return;
    };
    let is_one_number = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    if status != StatusCode::NO_CONTENT && is_one_number(first) && lines.next().is_none() {
        return;
    }
    // Where there is a body, hyper has seen to it that all the numbers are the same.
    let number = first.split(|&byte| byte == b',').next();
    let number = number.map(<[u8]>::trim_ascii);
    let number = number.filter(|it| status != StatusCode::NO_CONTENT && is_one_number(it));
    match number.and_then(|it| it.try_into().ok()) {
        Some(length) => headers.insert(CONTENT_LENGTH, length),
        None => headers.remove(CONTENT_LENGTH),
    };
}
