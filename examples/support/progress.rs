//! Progress bars.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on stderr, drawn only on a terminal and cleared when dropped.
pub fn bar(label: &str, total: Option<usize>) -> ProgressBar {
    let template =
        total.map_or("{prefix} {spinner} {pos} {msg}", |_| "{prefix} {wide_bar} {pos}/{len}");
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total.unwrap_or(0) as u64).with_style(style);
    bar.with_prefix(label.to_owned()).with_finish(ProgressFinish::AndClear)
}
