//! The stored forms of the parts that several fits share.

use serde::{Deserialize, Serialize};

use crate::control::{FitReport, Termination};
use crate::data::{TaskId, TaskIndex};
use crate::error::Result;
use crate::saved::{Real, require, stored_forms};

stored_forms! {
    pub(super) enum TaskIdV1 {
        /// In decimal, since not every format has 128-bit integers.
        Integer(String),
        Text(String),
    }

    enum TerminationV1 { Converged, IterationLimit, Stalled, Cancelled }

    pub(super) struct ReportV1 { objective: Real, iterations: usize, termination: TerminationV1 }
}

pub(super) fn store_ids(index: &TaskIndex) -> Vec<TaskIdV1> {
    let store = |id: &TaskId| match id {
        TaskId::Integer(id) => TaskIdV1::Integer(id.to_string()),
        TaskId::Text(id) => TaskIdV1::Text(id.clone()),
    };
    index.ids().iter().map(store).collect()
}

pub(super) fn restore_ids(ids: Vec<TaskIdV1>, count: usize) -> Result<TaskIndex> {
    let mut index = TaskIndex::default();
    require(ids.len() == count, "an id for each task")?;
    for id in ids {
        match id {
            TaskIdV1::Integer(id) => id.parse().map(|id| index.push(TaskId::Integer(id))).ok(),
            TaskIdV1::Text(id) => Some(index.push(id.into())),
        };
    }
    require(index.ids().len() == count, "distinct, well-formed task ids").map(|()| index)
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
