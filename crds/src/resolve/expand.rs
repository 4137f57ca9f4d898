/// Expands `$(NAME)` as in a Pod: `$$` is one `$`, and an unknown name stays as written.
/// Gives up once the result is longer than `limit`.
pub(super) fn expand<'a>(
    text: &str,
    variable: impl Fn(&str) -> Option<&'a str>,
    limit: usize,
) -> Option<String> {
    let mut expanded = String::new();
    let mut rest = text;
    // Without this, each `$(` that is never closed would search to the end again.
    let after_last_close = text.rfind(')').map_or(text.len(), |at| text.len() - at - 1);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let opened = after
            .strip_prefix('(')
            .filter(|_| after.len() > after_last_close);
        if let Some((name, after)) = opened.and_then(|inside| inside.split_once(')')) {
            match variable(name) {
                Some(value) => expanded.push_str(value),
                None => expanded.extend(["$(", name, ")"]),
            }
            rest = after;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
        if expanded.len() > limit {
            return None;
        }
    }
    expanded.push_str(rest);
    (expanded.len() <= limit).then_some(expanded)
}
