//! The stored forms of a task's model, and of the fits that are little more than one.

use serde::{Deserialize, Serialize};

use super::random_effects::{PosteriorV1, PosteriorV2, PosteriorV3};
use super::{Alone, PooledFit, ProjectedOls, TaskModel};
use crate::error::Result;
use crate::geometry::Subspace;
use crate::saved::{Migrate, Real, Stored, Vector, require, serde_via_stored, stored_forms};

stored_forms! {
    pub(crate) struct ProjectedOlsV1 { subspace: Subspace, intercept: bool }

    pub(crate) struct AloneV1 { intercept: bool, dimension: Option<usize> }

    pub(crate) enum TaskModelForm<Posterior> {
        Point { slopes: Vector, intercept: Real, rank: Option<usize> },
        Posterior(Posterior),
    }
}

serde_via_stored!(ProjectedOls, Alone, PooledFit, TaskModel after [TaskModelForm<PosteriorV1>, TaskModelForm<PosteriorV2>]);

impl<Old: Migrate<PosteriorV3>> Migrate<TaskModelForm<PosteriorV3>> for TaskModelForm<Old> {
    fn migrate(self) -> Result<TaskModelForm<PosteriorV3>> {
        Ok(match self {
            Self::Point { slopes, intercept, rank } => {
                TaskModelForm::Point { slopes, intercept, rank }
            }
            Self::Posterior(posterior) => TaskModelForm::Posterior(posterior.migrate()?),
        })
    }
}

impl Stored for ProjectedOls {
    const NAME: &'static str = "ProjectedOls";
    type Form = ProjectedOlsV1;

    fn store(&self) -> Self::Form {
        ProjectedOlsV1 { subspace: self.subspace.clone(), intercept: self.intercept }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        Ok(Self::new(stored.subspace).intercept(stored.intercept))
    }
}

impl Stored for Alone {
    const NAME: &'static str = "Alone";
    type Form = AloneV1;

    fn store(&self) -> Self::Form {
        AloneV1 { intercept: self.intercept, dimension: self.dimension }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        Subspace::first_axes(stored.dimension.unwrap_or(0).max(1), 0)?;
        Ok(Self { intercept: stored.intercept, dimension: stored.dimension })
    }
}

impl Stored for PooledFit {
    const NAME: &'static str = "PooledFit";
    type Form = TaskModel;

    fn store(&self) -> Self::Form {
        self.0.clone()
    }

    fn restore(model: Self::Form) -> Result<Self> {
        let is_plain = !model.has_posterior() || model.family() != crate::models::Family::Gaussian;
        require(is_plain, "a point estimate for Gaussian targets").map(|()| Self(model))
    }
}

impl Stored for TaskModel {
    const NAME: &'static str = "TaskModel";
    type Form = TaskModelForm<PosteriorV3>;

    fn store(&self) -> Self::Form {
        match &self.posterior {
            Some(posterior) => TaskModelForm::Posterior(PosteriorV3::of(posterior)),
            None => TaskModelForm::Point {
                slopes: Vector::of(&self.slopes),
                intercept: Real(self.intercept),
                rank: self.rank,
            },
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        match stored {
            TaskModelForm::Posterior(posterior) => Self::of(posterior.restore()?),
            TaskModelForm::Point { slopes, intercept, rank } => {
                let d = slopes.len();
                require(d >= rank.unwrap_or(0), "no fewer slopes than the rank")?;
                Self::point(slopes.array(d)?, intercept.0, rank)
            }
        }
    }
}
