//! What a monitor takes for normal: all that it has learned.

use std::sync::Arc;

use super::level::Leash;
use super::limits::{Limits, Record, Roles};
use super::sums::{Model, RowSums};
use super::thresholds::Thresholds;
use super::tuning::Tuning;
use super::units::Units;
use crate::error::Result;

/// What a [`Normal`] is solved from. To learn, change a copy and solve that.
#[derive(Clone, Debug)]
pub(super) struct Learned {
    pub sums: RowSums,
    pub record: Record,
    pub thresholds: Thresholds,
    pub leash: Arc<Leash>,
    pub roles: Roles,
}

#[derive(Clone, Debug)]
pub(super) struct Normal {
    pub learned: Learned,
    pub model: Model,
    pub limits: Limits,
}

impl Learned {
    pub(super) fn solve(mut self, units: &Units, tuning: &Tuning) -> Result<Normal> {
        let model = self.sums.solve(tuning)?;
        let (rows, sensors) = (self.sums.spare_rows(1.0), units.varying(&self.roles.context));
        self.thresholds.refresh(rows, sensors, self.record.rows(), tuning);
        let limits = Limits::new(&self.record, &*model, &self.roles, tuning)?;
        Ok(Normal { learned: self, model, limits })
    }
}

impl Normal {
    pub(super) fn thresholds(&self) -> &Thresholds {
        &self.learned.thresholds
    }
}
