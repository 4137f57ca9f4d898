use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on a terminal, which clears itself when dropped. A log gets one line instead.
pub(super) fn progress(stage: &'static str, steps: usize, quiet: bool) -> ProgressBar {
    if quiet || steps == 0 {
        return ProgressBar::hidden();
    }
    let bar = ProgressBar::new(steps as u64);
    if bar.is_hidden() {
        eprintln!("{stage} ({steps})");
    }
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {msg}");
    let bar = bar
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_prefix(stage)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(500));
    bar
}
