//! The stored form of a landscape fit.

use serde::{Deserialize, Serialize};

use super::{Factors, LandscapeFit};
use crate::error::Result;
use crate::estimators::ProjectedOls;
use crate::estimators::stored::{TaskIdV1, restore_ids, store_ids};
use crate::saved::{Matrix, ReportV1, Stored, Vector, require, serde_via_stored, stored_forms};

stored_forms! {
    pub(crate) struct LandscapeFitV1 {
        ols: ProjectedOls,
        u: Matrix,
        v: Matrix,
        intercepts: Vector,
        ids: Vec<TaskIdV1>,
        effective_rank: usize,
        report: ReportV1,
    }
}

serde_via_stored!(LandscapeFit);

impl Stored for LandscapeFit {
    const NAME: &'static str = "LandscapeFit";
    type Form = LandscapeFitV1;

    fn store(&self) -> Self::Form {
        LandscapeFitV1 {
            ols: self.ols.clone(),
            u: Matrix::of(&self.factors.u),
            v: Matrix::of(&self.factors.v),
            intercepts: Vector::of(&self.intercepts),
            ids: store_ids(&self.index),
            effective_rank: self.effective_rank,
            report: self.report.into(),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let (subspace, tasks) = (&stored.ols.subspace, stored.u.rows);
        require(
            stored.v.rows == subspace.dimension() && stored.effective_rank <= subspace.rank(),
            "factors that fit the subspace",
        )?;
        let factors = Factors::checked(
            stored.u.with_columns(subspace.rank())?,
            stored.v.with_columns(subspace.rank())?,
        )?;
        Ok(Self {
            factors,
            intercepts: stored.intercepts.array(tasks)?,
            index: restore_ids(stored.ids, tasks)?,
            effective_rank: stored.effective_rank,
            report: stored.report.into(),
            ols: stored.ols,
        })
    }
}
