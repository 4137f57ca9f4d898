//! How much Linux lets a program be started with.

use crate::format_bytes;

/// `MAX_ARG_STRLEN` with pages of 4Ki. It counts the NUL byte at the end.
const MAX_STRING: usize = 128 << 10;
/// A quarter of the usual limit on the stack. Each string also costs a pointer.
const MAX_TOTAL: usize = 2 << 20;
/// The kernel also stores the program's path there.
const PATH_MAX: usize = 4096;

/// Says what `execve` would find too long. It quotes no value, since any may be secret.
pub fn check_execve<'a>(
    command_line: impl IntoIterator<Item = &'a str>,
    env: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<(), String> {
    let limit = |bytes: usize| format_bytes(bytes as u64);
    let mut total = PATH_MAX;
    let mut add = |bytes: usize, what: &dyn Fn() -> String| {
        total += bytes + 1 + size_of::<usize>();
        if bytes < MAX_STRING {
            return Ok(());
        }
        Err(format!(
            "{} has {bytes} bytes, and Linux takes less than {}: mount it as a file instead",
            what(),
            limit(MAX_STRING)
        ))
    };
    for (name, value) in env {
        let what = || format!("the variable {name:.64}, with its name,");
        add(name.len() + 1 + value.len(), &what)?;
    }
    for (index, word) in command_line.into_iter().enumerate() {
        add(word.len(), &|| {
            format!("word {} of the command line", index + 1)
        })?;
    }
    if total > MAX_TOTAL {
        return Err(format!(
            "the command line and the variables need {total} bytes, and Linux takes {} in all",
            limit(MAX_TOTAL)
        ));
    }
    Ok(())
}
