//! The fitted model of one task.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rand::Rng;

use super::forecast::{Effect, Forecast, check_probability};
use super::random_effects::Adapted;
use crate::data::{AsBatch, AsRow, Batch, Family, column_of};
use crate::error::{Error, Result, ensure};
use crate::linalg::kernels::{self, flat};

/// One task's linear model, intercept + x . slopes, in the user's units.
///
/// A model adapted from [random effects](super::RandomEffects) is a posterior: it also gives
/// [intervals](Self::forecast), takes [more rows](Self::update), and can be [drawn from](Self::sample).
///
/// ```
/// use subspaces::{estimators::Prior, prelude::*};
///
/// let mut model = Prior::new(&[0.0], &[[2.0]], 1.0)?.with_guard(false).adapt(&[[1.0]], &[5.0])?;
/// assert!((model.slopes()[0] - 4.0).abs() < 1e-12);
/// model.update_row([1.0], 4.0)?;
/// assert!((model.predict(&[[2.0]])?[0] - 8.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct TaskModel {
    pub(super) slopes: Array1<f64>,
    pub(super) intercept: f64,
    pub(super) rank: Option<usize>,
    pub(super) posterior: Option<Adapted>,
}

/// Leaves out the task's rows.
impl std::fmt::Debug for TaskModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TaskModel")
            .field("family", &self.family())
            .field("slopes", &self.slopes)
            .field("intercept", &self.intercept)
            .field("rank", &self.rank)
            .field("has_posterior", &self.has_posterior())
            .finish_non_exhaustive()
    }
}

const NO_POSTERIOR: Error = Error::Unavailable {
    what: "this model is a point estimate, with no posterior",
    alternative: "adapt from `RandomEffects` or a `Prior`",
};

impl TaskModel {
    /// A model with these coefficients, for your own [`Transfer`](super::Transfer).
    ///
    /// # Errors
    /// If there is no slope, or a number is not finite.
    pub fn new(slopes: impl AsRow, intercept: f64) -> Result<Self> {
        let dimension = slopes.as_row()?.dimension();
        ensure::at_least("slopes", 1, dimension)?;
        ensure::bounded("intercept", intercept)?;
        Self::point(column_of(&slopes, "slopes", dimension)?, intercept, None)
    }

    pub(super) fn point(slopes: Array1<f64>, intercept: f64, rank: Option<usize>) -> Result<Self> {
        ensure::finite(
            "a coefficient overflowed; rescale the data",
            slopes.iter().chain([&intercept]),
        )?;
        Ok(Self { slopes, intercept, rank, posterior: None })
    }

    pub(super) fn of(posterior: Adapted) -> Result<Self> {
        let (intercept, slopes) = posterior.coefficients()?;
        Ok(Self { slopes, intercept, rank: None, posterior: Some(posterior) })
    }

    fn posterior(&self) -> Result<&Adapted> {
        self.posterior.as_ref().ok_or(NO_POSTERIOR)
    }

    /// The kind of target. A point estimate's is Gaussian.
    pub fn family(&self) -> Family {
        self.posterior.as_ref().map_or(Family::Gaussian, Adapted::family)
    }

    /// The d slopes. Under random effects they are on the fit's [`Scale`](super::Scale), and curves, levels
    /// and a path add to them.
    pub fn slopes(&self) -> ArrayView1<'_, f64> {
        self.slopes.view()
    }

    /// The intercept; 0 if the model has none.
    pub fn intercept(&self) -> f64 {
        self.intercept
    }

    /// For a least squares fit, how many directions of the slopes its rows determined. Along the
    /// others the slopes are 0.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    /// Whether [`forecast`](Self::forecast) and [`update`](Self::update) apply.
    pub fn has_posterior(&self) -> bool {
        self.posterior.is_some()
    }

    /// The expected targets of n x d features: under a [`Family`], the chance of a yes, the
    /// successes or the count, averaged over the posterior. O(n d) for a plain Gaussian model.
    ///
    /// # Errors
    /// If the width is not d, or an entry is missing or not finite.
    pub fn predict(&self, x: impl AsBatch) -> Result<Array1<f64>> {
        let x = x.as_batch()?;
        if let Some(posterior) = &self.posterior {
            return posterior.ask(x)?.means();
        }
        Family::Gaussian.check_roles(x)?;
        x.require_complete(self.slopes.len())?;
        let mut features = vec![0.0; self.slopes.len()];
        let predictions = x.map_rows(1, |row, out| {
            row.copy_to(&mut features);
            out[0] = self.intercept + kernels::dot(&features, flat(&self.slopes));
            Ok(())
        })?;
        Ok(predictions.remove_axis(Axis(1)))
    }

    /// Predictions with variances, and intervals that hold the target with this `probability`,
    /// such as 0.9. A row of weight w has 1 / w of the noise variance.
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if there is no posterior, a weight is 0, or the probability is
    /// not between 0 and 1.
    pub fn forecast(&self, x: impl AsBatch, probability: f64) -> Result<Forecast> {
        self.posterior()?.ask(x.as_batch()?)?.forecast(probability)
    }

    /// For each row, the target's quantile at each of these probabilities, such as 0.1, 0.5 and 0.9.
    /// Those of a single yes or no are of its chance.
    ///
    /// # Errors
    /// As [`forecast`](Self::forecast), for each probability.
    pub fn quantiles(&self, x: impl AsBatch, probabilities: &[f64]) -> Result<Array2<f64>> {
        self.posterior()?.ask(x.as_batch()?)?.quantiles(probabilities)
    }

    /// For each row, the chance of each [value](super::Summary::values) of an ordinal target.
    ///
    /// # Errors
    /// As [`forecast`](Self::forecast), or if the family is another.
    pub fn chances(&self, x: impl AsBatch) -> Result<Array2<f64>> {
        self.posterior()?.ask(x.as_batch()?)?.chances()
    }

    /// The logarithm of each row's predictive probability or density at its target.
    ///
    /// # Errors
    /// As [`update`](Self::update), or if a weight is 0.
    pub fn log_density(&self, x: impl AsBatch, y: impl AsRow) -> Result<Array1<f64>> {
        self.posterior()?.ask(x.as_batch()?)?.log_density(y)
    }

    /// The intercept and the slopes by name, with intervals of this `probability`. O(d^2).
    ///
    /// # Errors
    /// If there is no posterior, or the probability is not between 0 and 1.
    pub fn effects(&self, probability: f64) -> Result<Vec<Effect>> {
        check_probability(probability)?;
        self.posterior()?.effects(probability)
    }

    /// A model whose coefficients are one draw from the posterior, as Thompson sampling needs.
    ///
    /// # Errors
    /// If there is no posterior.
    pub fn sample(&self, rng: &mut dyn Rng) -> Result<Self> {
        Self::of(self.posterior()?.sample(rng)?)
    }

    /// Takes in n x d more features and their n targets. The result is that of adapting to all
    /// rows at once.
    ///
    /// For plain Gaussian targets the cost stops growing at d rows. A task that drifts takes its latest
    /// row at a constant cost, on average. Any other keeps its N rows, and an update costs O(N d^2).
    ///
    /// # Errors
    /// If there is no posterior, the shapes are wrong, a number is missing or not finite, or a
    /// target does not suit the family.
    pub fn update(&mut self, x: impl AsBatch, y: impl AsRow) -> Result<()> {
        let (posterior, x) = (self.posterior.as_mut().ok_or(NO_POSTERIOR)?, x.as_batch()?);
        posterior.update(x, &column_of(&y, "targets", x.len())?)?;
        (self.intercept, self.slopes) = posterior.coefficients()?;
        Ok(())
    }

    /// Takes in one more row.
    ///
    /// # Errors
    /// As [`update`](Self::update).
    pub fn update_row(&mut self, x: impl AsRow, y: f64) -> Result<()> {
        self.update(Batch::from(x.as_row()?), [y])
    }
}
