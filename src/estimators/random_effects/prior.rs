//! The distribution of tasks' coefficients.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1};

use super::design::Design;
use super::design::contrasts::contrasts;
use super::design::scale::Transform;
use super::design::scaling::Scaling;
use super::forecast::adapted::Adapted;
use super::forecast::history::History;
use super::forecast::levels::Messages;
use super::forecast::population::Population;
use super::forecast::posterior::Posterior;
use super::own::kinds::Kinds;
use super::own::parameters::Parameters;
use super::summary::Curve;
use crate::data::{AsBatch, AsRow, Batch, Encoded, Family, Schema, Table, column_of};
use crate::error::{Error, Result, ensure};
use crate::estimators::{Effect, TaskModel, Transfer};
use crate::geometry::Subspace;
use crate::linalg;

/// A normal distribution N(mu, L L' + Psi) of tasks' coefficients, with the noise variance: all
/// that is needed to [`adapt`](Transfer::adapt). It holds no training rows, and clones cheaply.
///
/// Get one from [`RandomEffectsFit::prior`](super::RandomEffectsFit::prior), or build one from
/// known parameters.
///
/// # The guard
/// A fitted L is partly noise, and a posterior that trusts it can do worse than the task's rows
/// alone. So `adapt` averages the posteriors under nine priors, each weighted by how well it
/// explains the new task's rows. Eight move a share from 0 to 1 of the slopes' variance evenly onto
/// all directions, and one is wide enough for a task unlike any seen. A fitted prior also lets the
/// task have its own noise variance or a level far from all others, and takes all starting weights from held-out tasks. Where tasks
/// drift, the priors differ in how much they drift instead.
///
/// # Intervals
/// A fitted prior knows how well its own parameters are determined, and widens its intervals to
/// match. That matters below about 30 tasks. It never moves a prediction.
///
/// ```
/// use subspaces::{estimators::Prior, prelude::*};
///
/// // Slopes N(0, 4 b b') with b = (0.6, 0.8), and noise of variance 1.
/// let prior = Prior::new(&[0.0, 0.0], &[[1.2], [1.6]], 1.0)?.with_guard(false);
/// let forecast = prior.adapt(&[[5.0, 0.0]], &[6.0])?.forecast(&[[0.0, 5.0]], 0.9)?;
/// assert!((forecast.mean[0] - 288.0 / 37.0).abs() < 1e-12);
/// assert!((forecast.variance[0] - 101.0 / 37.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Prior {
    pub(super) population: Arc<Population>,
}

impl Prior {
    /// From known parameters, without an intercept: the d slopes' mean, the d x r loadings L of
    /// their covariance, and the noise variance. The guard is on, with equal weights.
    ///
    /// # Errors
    /// If the shapes disagree, a number is not finite, or the noise variance is not positive.
    pub fn new(mean: impl AsRow, loadings: impl AsBatch, noise_variance: f64) -> Result<Self> {
        Self::known(mean, loadings, noise_variance, false)
    }

    /// As [`new`](Self::new), with d + 1 coefficients of which the first is the intercept, as
    /// [`mean`](Self::mean) and [`loadings`](Self::loadings) give them.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn new_with_intercept(
        mean: impl AsRow,
        loadings: impl AsBatch,
        noise_variance: f64,
    ) -> Result<Self> {
        Self::known(mean, loadings, noise_variance, true)
    }

    fn known(
        mean: impl AsRow,
        loadings: impl AsBatch,
        noise: f64,
        intercept: bool,
    ) -> Result<Self> {
        let factor = loadings.as_batch()?.matrix()?.t().as_standard_layout().into_owned();
        let (p, offset) = (factor.ncols(), usize::from(intercept));
        ensure::at_least("features", 1, p.saturating_sub(offset))?;
        ensure::positive("noise_variance", noise)?;
        let parameters =
            Parameters { factor, ..Parameters::fixed(column_of(&mean, "means", p)?, noise) };
        let kinds = Kinds::even(noise, [noise + parameters.variances().sum(); 2], None);
        let design =
            Design::linear(Scaling::identity(p - offset, intercept), Some(Transform::NONE));
        Self::of(Population::known(design, parameters, kinds))
    }

    pub(super) fn of(mut population: Population) -> Result<Self> {
        population.subspace = population.find_subspace()?;
        Ok(Self { population: Arc::new(population) })
    }

    /// Sets Psi to these variances, one for each coefficient, in the user's units. A fitted
    /// prior's intercept is the one at the training rows' centre.
    ///
    /// # Errors
    /// If their number is wrong, or one is negative or not finite.
    pub fn with_spread(&self, variances: impl AsRow) -> Result<Self> {
        let (mut population, scaling) =
            (Population::clone(&self.population), self.population.scaling());
        let mut spread = column_of(&variances, "variances", scaling.linear())?;
        spread.iter().try_for_each(|&variance| ensure::non_negative("a variance", variance))?;
        spread.zip_mut_with(&scaling.units(), |variance, &unit| {
            *variance = if unit > 0.0 { *variance / unit / unit } else { 0.0 }
        });
        population.parameters.spread.slice_mut(ndarray::s![..spread.len()]).assign(&spread);
        Self::of(population)
    }

    /// The same prior with the guard on or off. Off gives the textbook posterior.
    #[must_use]
    pub fn with_guard(&self, guard: bool) -> Self {
        let population =
            Arc::new(Population { guarded: guard, ..Population::clone(&self.population) });
        Self { population }
    }

    /// The number of features, d.
    pub fn dimension(&self) -> usize {
        self.population.scaling().dimension()
    }

    /// Whether the coefficients begin with an intercept, so that there are p = d + 1 and not d.
    pub fn has_intercept(&self) -> bool {
        self.population.scaling().intercept
    }

    /// The p coefficients' mean: lme4's fixed effects.
    pub fn mean(&self) -> Array1<f64> {
        self.population.scaling().mean_to_user(self.population.parameters.mean.view())
    }

    /// The matrix L, p x r: each column is a direction in which tasks' coefficients move together.
    pub fn loadings(&self) -> Array2<f64> {
        self.population.user_factor()
    }

    /// The diagonal of Psi. A fitted intercept's entry is that at the training rows' centre, where
    /// it is independent of the slopes. Likewise, the entry of a column that earlier ones nearly
    /// explain is for what they leave of it.
    pub fn spread_variances(&self) -> Array1<f64> {
        self.population.user_spread()
    }

    /// The p x p covariance of the coefficients.
    ///
    /// # Errors
    /// If it would pass the fit's [`Budget`](crate::control::Budget).
    pub fn covariance(&self) -> Result<Array2<f64>> {
        let Population { design: Design { scaling, .. }, parameters, budget, .. } =
            &*self.population;
        let p = scaling.linear();
        budget.admit(&[p, p], "use `loadings` and `spread_variances`")?;
        let mut covariance = linalg::gram(self.loadings().t());
        // A standard axis moves few of the user's coefficients: its own, and the intercept.
        for (j, variance) in parameters.spread.iter().enumerate().take(p) {
            let axis = Array1::from_shape_fn(p, |i| if i == j { variance.sqrt() } else { 0.0 });
            let moved = scaling.to_user(axis.view()).into_iter().enumerate();
            let moved: Vec<_> = moved.filter(|entry| entry.1 != 0.0).collect();
            for &(a, by) in &moved {
                moved.iter().for_each(|&(b, other)| covariance[(a, b)] += by * other);
            }
        }
        ensure::finite("the covariance overflowed", &covariance).map(|()| covariance)
    }

    /// The variance of the noise on a row of weight 1. For Student's t it is the square of the
    /// scale, and yes/no targets and counts have none.
    pub fn noise_variance(&self) -> f64 {
        self.population.user_noise()
    }

    /// The span of the slopes' part of L, in the user's units, widest axis first. Directions of
    /// negligible variance are left out.
    pub fn subspace(&self) -> &Subspace {
        &self.population.subspace
    }

    /// The kind of target.
    pub fn family(&self) -> Family {
        self.population.family.family()
    }

    /// How the columns became features, if the tasks came from a table.
    pub fn schema(&self) -> Option<&Schema> {
        self.population.design.schema.as_ref()
    }

    /// A new table as rows to adapt to or to forecast; see [`Schema::encode`].
    ///
    /// # Errors
    /// As that, or if the tasks did not come from a table.
    pub fn encode(&self, table: &Table) -> Result<Encoded> {
        let none = Error::Mismatch {
            what: "this model was fitted on a matrix, and knows no column by name",
            alternative: "pass a matrix, or fit on `Tasks::from_table`",
        };
        self.schema().ok_or(none)?.encode(table)
    }

    /// The curve of a column that has one, with a band of this `probability`. The
    /// [summary](super::Summary::curves) lists those. Columns without names are `x0`, `x1`, ...
    ///
    /// # Errors
    /// If the column has no curve, or the probability is not between 0 and 1.
    pub fn curve(&self, column: &str, probability: f64) -> Result<Curve> {
        Curve::of(&self.population, column, probability)
    }

    /// The shrunk effect of each level that had a row, with 95% intervals: grouping by grouping, and in the
    /// order of their numbers. A level that has no name goes by its number. With several groupings it is
    /// `grouping=level`, and a slope that varies with it is `level:column`.
    pub fn level_effects(&self) -> Vec<Effect> {
        const HALF_WIDTH: f64 = 1.959_963_984_540_054;
        let (Some(levels), design) = (&self.population.levels, &self.population.design) else {
            return Vec::new();
        };
        let (scaling, mut effects) = (&design.scaling, Vec::new());
        let (all, none) =
            (Vec::from_iter(contrasts(scaling, self.schema())), vec![0.0; scaling.linear()]);
        for (g, grouping) in levels.groupings.iter().enumerate() {
            let names = self.schema().and_then(|schema| schema.groupings().nth(grouping.source));
            let prefix = if design.groupings > 1 {
                format!("{}=", design.grouping_name(grouping.source))
            } else {
                String::new()
            };
            let slopes =
                grouping.slopes.iter().map(|&j| &all[j]).filter(|slope| !slope.is_reference);
            let parts =
                [(String::new(), 1.0, if scaling.intercept { &all[0].weights } else { &none })]
                    .into_iter();
            let parts: Vec<_> = parts
                .chain(slopes.map(|slope| (format!(":{}", slope.name), 0.0, &slope.weights)))
                .collect();
            for key in
                (0..levels.slots[g].len()).filter(|&key| levels.slot((g, key as u64)).is_some())
            {
                let name = names
                    .and_then(|names| names.1.get(key).cloned())
                    .unwrap_or_else(|| key.to_string());
                let (mean, covariance) = levels.posterior((g, key as u64), &Messages::new());
                effects.extend(parts.iter().map(|(suffix, level, z)| {
                    let along = Array1::from_iter(grouping.loadings(*level, z)) * scaling.y_unit;
                    let (mean, sd) =
                        (along.dot(&mean), covariance.dot(&along).dot(&along).max(0.0).sqrt());
                    Effect::new(
                        format!("{prefix}{name}{suffix}"),
                        mean,
                        Some((sd, [mean - HALF_WIDTH * sd, mean + HALF_WIDTH * sd])),
                    )
                }));
            }
        }
        effects
    }
}

impl Transfer for Prior {
    /// The posterior. With no rows it is the prior. O(n d^2 + m^2 d) for m = min(n, d).
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        let posterior = Posterior::new(History::empty(&self.population));
        let mut adapted = Adapted { population: self.population.clone(), posterior };
        adapted.update(x, y)?;
        TaskModel::of(adapted)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(&self.population.subspace)
    }
}
