//! The fitted model of one task.

use ndarray::{Array1, ArrayView1, Axis};

use super::random_effects::Posterior;
use crate::error::{Error, Result, ensure};
use crate::geometry::{AsBatch, AsRow, Batch, column_of};
use crate::linalg::kernels::{self, flat};

/// One task's linear model, y = intercept + x . slopes, in the user's units.
///
/// A model adapted from [random effects](super::RandomEffects) is a posterior: it also gives
/// [intervals](Self::forecast), and takes [more rows](Self::update).
#[derive(Clone, Debug)]
pub struct TaskModel {
    pub(super) slopes: Array1<f64>,
    pub(super) intercept: f64,
    pub(super) rank: Option<usize>,
    pub(super) posterior: Option<Posterior>,
}

/// Predictions for n rows, with their uncertainty, noise included.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The predictive means.
    pub mean: Array1<f64>,
    /// The predictive variances.
    pub variance: Array1<f64>,
    /// The lower ends of the central intervals.
    pub lower: Array1<f64>,
    /// The upper ends.
    pub upper: Array1<f64>,
}

impl Forecast {
    /// From each row's mean, variance and two ends.
    pub(super) fn from_rows(rows: &[[f64; 4]]) -> Result<Self> {
        ensure::finite("a forecast overflowed; rescale the data", rows.as_flattened())?;
        let column = |j: usize| rows.iter().map(|row| row[j]).collect();
        Ok(Self { mean: column(0), variance: column(1), lower: column(2), upper: column(3) })
    }
}

const NO_POSTERIOR: Error = Error::Unsupported {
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

    /// The d slopes.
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

    /// The predictions for n x d features. O(n d).
    ///
    /// # Errors
    /// If the width is not d, or an entry is missing or not finite.
    pub fn predict(&self, x: impl AsBatch) -> Result<Array1<f64>> {
        let x = x.as_batch()?;
        x.require_complete(self.slopes.len())?;
        let mut features = vec![0.0; self.slopes.len()];
        let predictions = x.map_rows(1, |row, out| {
            row.copy_to(&mut features);
            out[0] = self.intercept + kernels::dot(&features, flat(&self.slopes));
            Ok(())
        })?;
        Ok(predictions.remove_axis(Axis(1)))
    }

    /// Predictions with variances, and intervals that hold the target with probability `level`,
    /// such as 0.9. A row of weight w has 1 / w of the noise variance.
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if there is no posterior, a weight is 0, or the level is
    /// not between 0 and 1.
    pub fn forecast(&self, x: impl AsBatch, level: f64) -> Result<Forecast> {
        let posterior = self.posterior.as_ref().ok_or(NO_POSTERIOR)?;
        let x = x.as_batch()?;
        x.require_complete(self.slopes.len())?;
        check_level(level)?;
        Forecast::from_rows(
            &x.rows().map(|row| posterior.forecast(row, level)).collect::<Result<Vec<_>>>()?,
        )
    }

    /// Takes in n x d more features and their n targets. The result is that of adapting to all
    /// rows at once, and the cost stops growing at d rows.
    ///
    /// # Errors
    /// If there is no posterior, the shapes are wrong, or a number is missing or not finite.
    pub fn update(&mut self, x: impl AsBatch, y: impl AsRow) -> Result<()> {
        let (posterior, x) = (self.posterior.as_ref().ok_or(NO_POSTERIOR)?, x.as_batch()?);
        *self = posterior.extended(x, &column_of(&y, "targets", x.len())?)?.into_model()?;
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

pub(super) fn check_level(level: f64) -> Result<()> {
    ensure::range("level", level, level > 0.0 && level < 1.0, "between 0 and 1, such as 0.9")
}
