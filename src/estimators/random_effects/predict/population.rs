//! All that was learned of the tasks as a whole, with no training row.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, Axis, s};

use super::guard::Guard;
use super::uncertainty::Uncertainty;
use crate::control::Budget;
use crate::data::{Batch, Schema, column_of};
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::data::scaling::Scaling;
use crate::estimators::random_effects::data::task_rows::TaskRows;
use crate::estimators::random_effects::model::marginals::Marginal;
use crate::estimators::random_effects::model::parameters::Parameters;
use crate::estimators::random_effects::rows::drift::Drift;
use crate::estimators::random_effects::rows::factor::{Factor, Level};
use crate::estimators::random_effects::rows::response::Response;
use crate::geometry::Subspace;
use crate::linalg::{self, kernels::flat};

#[derive(Clone, Debug)]
pub struct Population {
    pub scaling: Scaling,
    pub parameters: Parameters,
    /// Set by whoever changes the parameters.
    pub subspace: Subspace,
    pub guard: Guard,
    pub guarded: bool,
    pub response: Response,
    /// Whether the training rows had exposures or trials.
    pub has_sizes: bool,
    pub factor: Option<Arc<Factor>>,
    pub drift: Option<Drift>,
    /// Absent where the parameters were given.
    pub uncertainty: Option<Arc<Uncertainty>>,
    pub schema: Option<Schema>,
    pub budget: Budget,
}

pub const TOO_FAR: &str = "the rows are too large beside those of the training tasks";

impl Population {
    /// Gaussian tasks with these known parameters.
    pub fn known(scaling: Scaling, parameters: Parameters, guard: Guard) -> Self {
        Self {
            subspace: Subspace::from_basis(Array2::zeros((scaling.dimension(), 0))),
            scaling,
            parameters,
            guard,
            guarded: true,
            response: Response::GAUSSIAN,
            has_sizes: false,
            factor: None,
            drift: None,
            uncertainty: None,
            schema: None,
            budget: Budget::default(),
        }
    }

    /// A level's effect, as a task that has rows sees it; see [`Level::own_variance`].
    pub fn effect(&self, level: usize) -> Marginal {
        let level = self.factor.as_ref().map(|factor| factor.level(level));
        let own = |level: Level| Marginal { variance: level.own_variance, ..level.effect };
        level.map_or_else(Marginal::default, own)
    }

    /// Whether a prediction is just the intercept plus the slopes times the features.
    pub fn is_linear(&self) -> bool {
        !self.response.family.is_discrete() && self.factor.is_none() && self.drift.is_none()
    }

    /// Checks rows to forecast.
    pub fn check(&self, x: Batch<'_>) -> Result<()> {
        if self.schema.is_some() && !x.is_empty() && x.dimension() != self.scaling.dimension() {
            return Err(Error::Unsupported {
                what: "this model was fitted on a table, and these rows have other features",
                alternative: "pass a `Table` through `encode`",
            });
        }
        x.require_complete(self.scaling.dimension())?;
        self.response.family.check_roles(x)?;
        if self.drift.is_some() && x.roles.times.is_none() && !x.is_empty() {
            return Err(Error::Unsupported {
                what: "this model drifts, and the rows have no times",
                alternative: "give them through the `Table` or the `Batch`",
            });
        }
        Ok(())
    }

    /// Checks rows with their targets, and standardises them.
    pub fn rows(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskRows> {
        self.check(x)?;
        x.require_dense_room()?;
        let y = column_of(y, "targets", x.len())?;
        if self.has_sizes && !x.roles.has_sizes() && !x.is_empty() {
            return Err(Error::Unsupported {
                what: "the training rows had exposures or trials, and these have none",
                alternative: "give them through the `Table` or the `Batch`",
            });
        }
        self.response.family.check(x, flat(&y), |i| i)?;
        let rows = TaskRows::new(&self.scaling, self.response.family, x, flat(&y));
        let each = rows.features.rows().into_iter().zip(&rows.marks);
        let energy: f64 =
            each.map(|(z, mark)| (z.dot(&z) + mark.target * mark.target) * mark.weight).sum();
        ensure::finite(TOO_FAR, [&energy]).map(|()| rows)
    }

    /// L in the user's units, p x r.
    pub fn user_factor(&self) -> Array2<f64> {
        let mut factor = Array2::zeros(self.parameters.factor.t().dim());
        for (mut out, row) in factor.columns_mut().into_iter().zip(self.parameters.factor.rows()) {
            out.assign(&self.scaling.to_user(row));
        }
        factor
    }

    pub fn user_spread(&self) -> Array1<f64> {
        (self.parameters.spread.sqrt() * self.scaling.units()).pow2()
    }

    /// A variance that scales as the noise's does, in the user's units.
    pub fn user_noise(&self) -> f64 {
        let Scaling { weight_unit, y_unit, .. } = self.scaling;
        if self.response.family.is_discrete() {
            0.0
        } else {
            self.parameters.noise * weight_unit * y_unit * y_unit
        }
    }

    /// The span of the slopes' part of L. It also checks that the parameters fit the user's units.
    pub fn find_subspace(&self) -> Result<Subspace> {
        let (offset, factor) = (self.scaling.offset(), self.user_factor());
        let variances = factor.pow2().sum_axis(Axis(1)) + self.user_spread();
        ensure::finite(
            "a coefficient's mean or variance overflowed; rescale the data",
            self.scaling
                .mean_to_user(self.parameters.mean.view())
                .iter()
                .chain(&variances)
                .chain([&self.user_noise()]),
        )?;
        let variances = linalg::svd(self.parameters.factor.slice(s![.., offset..]))?.values.pow2();
        let matters = |variance: &&f64| !self.parameters.is_negligible(**variance, variances[0]);
        let directions = linalg::svd(factor.slice(s![offset.., ..]))?.u;
        Ok(Subspace::from_basis(directions).resized(variances.iter().take_while(matters).count()))
    }
}
