//! A fit's progress.

use std::ops::ControlFlow;

use subspaces::control::Control;

/// Shows a fit's steps. Their number is not known ahead.
pub fn steps(label: &str) -> Control<'static> {
    let bar = super::progress::bar(label, None).with_message("steps");
    Control::new().on_progress(move |_| {
        bar.inc(1);
        ControlFlow::Continue(())
    })
}
