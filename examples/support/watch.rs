//! A fit's progress, and how it ended.

use std::ops::ControlFlow;

use subspaces::control::{Control, FitReport};

/// Shows a fit's steps. Their number is not known ahead.
pub fn steps(label: &str) -> Control<'static> {
    let bar = super::progress::bar(label, None).with_message("steps");
    Control::new().on_progress(move |_| {
        bar.inc(1);
        ControlFlow::Continue(())
    })
}

pub fn remark_if_unfinished(method: &str, report: &FitReport) {
    if !report.converged() {
        let FitReport { termination, iterations, .. } = report;
        super::cli::remark(format!("{method}: {termination} after {iterations} iterations"));
    }
}
