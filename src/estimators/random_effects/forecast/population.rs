//! All that was learned of the tasks as a whole, with no training row.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, Axis, s};

use super::levels::KnownLevels;
use crate::control::Budget;
use crate::data::{Batch, OwnedBatch, column_of};
use crate::error::{Error, Result, ensure};
use crate::estimators::random_effects::design::Design;
use crate::estimators::random_effects::design::scale::Scale;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::family::{self, Response};
use crate::estimators::random_effects::own::kinds::{Kind, Kinds};
use crate::estimators::random_effects::own::parameters::{Parameters, Root};
use crate::estimators::random_effects::own::path::Path;
use crate::estimators::random_effects::rows::Mark;
use crate::estimators::random_effects::rows::TaskRows;
use crate::geometry::Subspace;
use crate::linalg::{self, kernels, kernels::flat};

/// The error of one effect's mean, in standard units.
#[derive(Clone, Copy, Debug)]
pub struct Inference {
    pub error: f64,
    pub freedom: f64,
    /// What makes the error unbiased, where the variances are by maximum likelihood.
    pub widening: f64,
    /// Whether the weak prior moved the effect by a good part of its error.
    pub is_held_back: bool,
}

/// How well the training tasks determine the fitted parameters.
#[derive(Clone, Debug)]
pub struct Uncertainty {
    /// Rows R, with R'R the covariance of the mean and the bases' coefficients.
    pub root: Array2<f64>,
    /// For each contrast that the rows determine. There are none if they were too wide for the budget.
    pub effects: Vec<Option<Inference>>,
    /// The degrees of freedom of the tasks' variances.
    pub freedom: f64,
    /// What makes those variances unbiased, and the same for the noise.
    pub task_factor: f64,
    pub noise_factor: f64,
    /// The factor on the standard deviation of a forecast past a task's last row.
    pub ahead_factor: f64,
    /// For each coefficient, a variance between tasks that their rows could not have shown; or none at all.
    pub hidden: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Population {
    pub design: Design,
    pub family: Response,
    pub parameters: Parameters,
    /// Set by whoever changes the parameters.
    pub subspace: Subspace,
    /// The bases' coefficients, and the degrees of freedom that each basis uses.
    pub coefficients: Array1<f64>,
    pub freedoms: Vec<f64>,
    pub levels: Option<Arc<KnownLevels>>,
    pub path: Option<Path>,
    pub kinds: Kinds,
    pub guarded: bool,
    /// Whether wild rows and copies of rows count for less.
    pub is_careful: bool,
    /// Whether the training rows had exposures or trials.
    pub has_sizes: bool,
    /// Absent where the parameters were given.
    pub uncertainty: Option<Arc<Uncertainty>>,
    pub budget: Budget,
}

pub const TOO_FAR: &str = "the rows are too large beside those of the training tasks";
const GIVE_THEM: &str = "give them through the `Table` or the `Batch`";

impl Population {
    /// Gaussian tasks with these known parameters.
    pub fn known(design: Design, parameters: Parameters, kinds: Kinds) -> Self {
        Self {
            subspace: Subspace::from_basis(Array2::zeros((design.scaling.dimension(), 0))),
            design,
            family: family::gaussian(),
            parameters,
            coefficients: Array1::zeros(0),
            freedoms: Vec::new(),
            levels: None,
            path: None,
            kinds,
            guarded: true,
            is_careful: false,
            has_sizes: false,
            uncertainty: None,
            budget: Budget::default(),
        }
    }

    pub fn scaling(&self) -> &Scaling {
        &self.design.scaling
    }

    pub fn scale(&self) -> Scale {
        self.design.transform.map_or(Scale::Plain, |transform| transform.scale)
    }

    /// Whether a task's rows compress to as many as they have columns, and lose nothing.
    pub fn is_compressible(&self) -> bool {
        self.family.is_exact() && self.levels.is_none() && self.path.is_none()
    }

    /// Whether a prediction is just the intercept plus the slopes times the features.
    pub fn is_linear(&self) -> bool {
        let is_plain = self.design.transform.is_some() && self.scale() == Scale::Plain;
        is_plain && self.design.bases.is_empty() && self.levels.is_none() && self.path.is_none()
    }

    /// The noise variances that a task may have, and their weights.
    pub fn noises(&self) -> (&[f64], &[f64]) {
        let Kinds { noises, noise_weights, .. } = &self.kinds;
        if self.guarded { (noises, noise_weights) } else { (&noises[..1], &[1.0]) }
    }

    /// The kinds that a task may be of, each with its prior.
    pub fn priors(&self) -> Vec<(Kind, Parameters)> {
        if !self.guarded {
            return vec![(Kind::USUAL, self.parameters.clone())];
        }
        let mut priors: Vec<(Kind, Parameters)> = Vec::new();
        for (kind, prior) in
            self.kinds.list.iter().zip(self.kinds.priors(&self.parameters, self.scaling()))
        {
            match (prior, priors.last_mut()) {
                (None, Some(last)) => last.0.weight += kind.weight,
                (prior, _) => priors.extend(prior.map(|prior| (*kind, prior))),
            }
        }
        priors
    }

    /// Checks rows to forecast.
    pub fn check(&self, x: Batch<'_>) -> Result<()> {
        let d = self.scaling().dimension();
        let missing = |what, alternative| Err(Error::Missing { what, alternative });
        if self.design.schema.is_some() && !x.is_empty() && x.dimension() != d {
            return Err(Error::Mismatch {
                what: "this model was fitted on a table, and these rows have other features",
                alternative: "pass a `Table` through `encode`",
            });
        }
        x.require_complete(d)?;
        self.family.family().check_roles(x)?;
        if self.path.is_some() && x.roles.times.is_none() && !x.is_empty() {
            return missing("this model drifts, and the rows have no times", GIVE_THEM);
        }
        if self.has_sizes
            && !x.roles.has_sizes()
            && !x.is_empty()
            && self.family.family().has_exposures()
        {
            return missing(
                "the training rows had exposures, and these have none",
                "give them through the `Table` or the `Batch`, or ask for `Table::rates`",
            );
        }
        Ok(())
    }

    /// Checks the targets of checked rows.
    pub fn targets(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        let (y, values) = (column_of(y, "targets", x.len())?, self.family.traits().values);
        self.family.family().check(x, flat(&y), |i| i)?;
        match (0..y.len())
            .find(|&i| !values.is_empty() && x.weight(i) > 0.0 && !values.contains(&y[i]))
        {
            Some(row) => Err(Error::Entry {
                what: "targets",
                row,
                column: 0,
                value: y[row],
                allowed: "one of the answers in training",
            }),
            None => Ok(y),
        }
    }

    /// Checks rows to learn from, and standardises those that have weight.
    pub fn rows(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskRows> {
        self.check(x)?;
        x.require_dense_room()?;
        if self.has_sizes && !x.roles.has_sizes() && !x.is_empty() {
            return Err(Error::Missing {
                what: "the training rows had exposures or trials, and these have none",
                alternative: GIVE_THEM,
            });
        }
        let (y, counted) =
            (self.targets(x, y)?, Vec::from_iter((0..x.len()).filter(|&i| x.weight(i) > 0.0)));
        let rows = match counted.len() == x.len() {
            true => self.standard(x, flat(&y)),
            false => self.standard(
                OwnedBatch::gather(x, &counted).view(),
                flat(&y.select(Axis(0), &counted)),
            ),
        };
        let energy = |(i, mark): (usize, &Mark)| {
            (kernels::square(rows.row(i)) + mark.target * mark.target) * mark.weight
        };
        ensure::finite(TOO_FAR, [&rows.marks.iter().enumerate().map(energy).sum()]).map(|()| rows)
    }

    /// Rows to learn from that are checked and have weight. Gaps, and values past a curve's ends, add variance.
    pub fn standard(&self, x: Batch<'_>, y: &[f64]) -> TaskRows {
        let mut rows = self.design.rows(x, |i| y[i]);
        let (mut known, root) = (HashMap::new(), OnceCell::new());
        let square = |z: &[f64]| {
            kernels::dot(z, flat(&self.parameters.mean)).powi(2)
                + kernels::square(&root.get_or_init(|| Root::of(&self.parameters)).times(z))
        };
        for i in 0..rows.len() {
            rows.marks[i].apart.variance = self.doubt((&rows, i), &square, &mut known);
        }
        rows
    }

    /// The variance that row i's predictor gains from its gaps, and past the ends of the curves. `square`
    /// gives the mean square of a combination of the own coefficients, and `known` keeps each gap's share.
    pub fn doubt(
        &self,
        (rows, i): (&TaskRows, usize),
        square: &dyn Fn(&[f64]) -> f64,
        known: &mut HashMap<usize, f64>,
    ) -> f64 {
        let Self { design, coefficients: shared, .. } = self;
        let of_gap =
            |&j: &usize| *known.entry(j).or_insert_with(|| design.gap_variance(j, square, shared));
        rows.gaps(i).iter().map(of_gap).sum::<f64>()
            + design.doubt_beyond((rows, i), square, shared)
    }

    /// L in the user's units, for the intercept and the slopes.
    pub fn user_factor(&self) -> Array2<f64> {
        let mut factor = Array2::zeros((self.scaling().linear(), self.parameters.factor.nrows()));
        for (mut out, row) in factor.columns_mut().into_iter().zip(self.parameters.factor.rows()) {
            out.assign(&self.scaling().to_user(row));
        }
        factor
    }

    pub fn user_spread(&self) -> Array1<f64> {
        (self.parameters.spread.slice(s![..self.scaling().linear()]).sqrt()
            * self.scaling().units())
        .pow2()
    }

    /// A variance that scales as the noise's does, in the user's units.
    pub fn user_noise(&self) -> f64 {
        let Scaling { weight_unit, y_unit, .. } = self.design.scaling;
        self.family
            .discrete()
            .map_or(self.parameters.noise * weight_unit * y_unit * y_unit, |_| 0.0)
    }

    /// The span of the slopes' part of L. It also checks that the parameters fit the user's units.
    pub fn find_subspace(&self) -> Result<Subspace> {
        let (scaling, factor) = (self.scaling(), self.user_factor());
        let variances = factor.pow2().sum_axis(Axis(1)) + self.user_spread();
        ensure::finite(
            "a coefficient's mean or variance overflowed; rescale the data",
            scaling
                .mean_to_user(self.parameters.mean.view())
                .iter()
                .chain(&variances)
                .chain([&self.user_noise()]),
        )?;
        let slopes = self.parameters.factor.slice(s![.., scaling.offset()..scaling.linear()]);
        let variances = linalg::svd(slopes)?.values.pow2();
        let matters = |variance: &&f64| !self.parameters.is_negligible(**variance, variances[0]);
        let directions = linalg::svd(factor.slice(s![scaling.offset().., ..]))?.u;
        Ok(Subspace::from_basis(directions).resized(variances.iter().take_while(matters).count()))
    }
}
