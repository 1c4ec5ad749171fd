//! The stored form of a fit's report.

use serde::{Deserialize, Serialize};

use super::{Real, stored_forms};
use crate::control::{FitReport, Termination};

stored_forms! {
    enum TerminationV1 { Converged, IterationLimit, Stalled, Cancelled }

    pub(crate) struct ReportV1 { objective: Real, iterations: usize, termination: TerminationV1 }
}

impl From<FitReport> for ReportV1 {
    fn from(report: FitReport) -> Self {
        let termination = match report.termination {
            Termination::Converged => TerminationV1::Converged,
            Termination::IterationLimit => TerminationV1::IterationLimit,
            Termination::Stalled => TerminationV1::Stalled,
            Termination::Cancelled => TerminationV1::Cancelled,
        };
        Self { objective: Real(report.objective), iterations: report.iterations, termination }
    }
}

impl From<ReportV1> for FitReport {
    fn from(stored: ReportV1) -> Self {
        let termination = match stored.termination {
            TerminationV1::Converged => Termination::Converged,
            TerminationV1::IterationLimit => Termination::IterationLimit,
            TerminationV1::Stalled => Termination::Stalled,
            TerminationV1::Cancelled => Termination::Cancelled,
        };
        Self::new(stored.objective.0, stored.iterations, termination)
    }
}
