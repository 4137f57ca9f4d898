//! Exit codes, and the errors that carry them.

use std::process::ExitCode;

use corelane_lab::text::printable;

pub(crate) const HELP: &str = "\
Exit codes:
  0  the function answered with a status below 400
  1  any other failure; the call may have run
  2  the command line or the request is wrong
  3  the function failed: a status of 400 or more, a crash or a bad reply
  4  the call did not start, so a retry is safe
  5  time ran out; the call may have run
  6  a credential, right or certificate is missing or wrong
  7  there is no such function";

/// Scripts rely on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed = 1,
    Usage = 2,
    Function = 3,
    Retry = 4,
    Timeout = 5,
    Access = 6,
    NotFound = 7,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    code: u8,
    message: String,
}

impl Exit {
    pub(crate) fn because(self, message: impl ToString) -> anyhow::Error {
        let (code, message) = (self as u8, message.to_string());
        Failure { code, message }.into()
    }

    pub(crate) fn is(self, error: &anyhow::Error) -> bool {
        code(error) == self as u8
    }
}

/// For a command that has said all there is to say.
pub(crate) fn quietly(code: u8) -> anyhow::Error {
    let message = String::new();
    Failure { code, message }.into()
}

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    let message = format!("{error:#}");
    if !message.is_empty() {
        eprintln!("corelane: {}", printable_lines(&message, "\n"));
    }
    code(error).into()
}

pub(crate) fn printable_lines(text: &str, separator: &str) -> String {
    let lines: Vec<_> = text.lines().map(printable).collect();
    lines.join(separator)
}

fn code(error: &anyhow::Error) -> u8 {
    let failure = error.downcast_ref::<Failure>();
    failure.map_or(Exit::Failed as u8, |failure| failure.code)
}
