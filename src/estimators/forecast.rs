//! Answers with their uncertainty.

use ndarray::Array1;

use crate::error::{Result, ensure};

/// Predictions for n rows, with their uncertainty, noise included.
///
/// The intervals of a count, or of successes out of several trials, are whole numbers and hold at
/// least the probability asked for. That of a single yes or no is for its chance.
///
/// ```
/// use subspaces::{estimators::Prior, prelude::*};
///
/// let prior = Prior::new(&[1.0], &[[0.5]], 1.0)?;
/// let forecast = prior.adapt(&[[1.0]], &[2.0])?.forecast(&[[3.0]], 0.9)?;
/// assert!(forecast.known[0] && forecast.lower[0] < forecast.mean[0] && forecast.mean[0] < forecast.upper[0]);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The expected targets.
    pub mean: Array1<f64>,
    /// The predictive variances.
    pub variance: Array1<f64>,
    /// The lower ends of the central intervals.
    pub lower: Array1<f64>,
    /// The upper ends.
    pub upper: Array1<f64>,
    /// Whether the row's task had any row to learn from. If not, the forecast is the prior's.
    pub known: Array1<bool>,
    /// Whether the row has a level, of a category or of a grouping, that nothing is known of.
    /// A category that had one level changes no forecast, and only
    /// [`Encoded::unseen`](crate::models::Encoded::unseen) reports on it.
    pub unseen_level: Array1<bool>,
}

/// One named effect on the linear predictor, in the user's units. A category's levels are compared
/// with its first.
///
/// ```
/// use subspaces::prelude::*;
///
/// // Twelve tasks of six rows. Task j has the slope j.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<_> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let effects = RandomEffects::new().fit(&tasks)?.task(7).unwrap().effects(0.99)?;
/// let [lower, upper] = effects[1].interval.unwrap();
/// assert!(effects[1].name == "x0" && lower < 7.0 && 7.0 < upper);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Effect {
    /// `(intercept)`, a column's name, or `column=level`. Columns without names are `x0`, `x1`, ...
    pub name: String,
    /// Its estimate.
    pub mean: f64,
    /// The standard deviation of that estimate's error. There is none for a first level, or for an
    /// effect that the rows cannot tell from others.
    pub standard_error: Option<f64>,
    /// The ends of its central interval, if it has a standard error.
    pub interval: Option<[f64; 2]>,
    /// In a summary: the standard deviation of the effect between tasks.
    pub task_sd: Option<f64>,
    /// In a summary: how well the standard error is itself known, by Satterthwaite's approximation.
    pub degrees_of_freedom: Option<f64>,
    /// In a summary: the chance of an estimate this far from 0, were the true effect 0.
    pub p_value: Option<f64>,
}

impl Effect {
    pub(super) fn new(name: String, mean: f64, error: Option<(f64, [f64; 2])>) -> Self {
        let (standard_error, interval) = error.unzip();
        Self {
            name,
            mean,
            standard_error,
            interval,
            task_sd: None,
            degrees_of_freedom: None,
            p_value: None,
        }
    }
}

pub(super) fn check_probability(probability: f64) -> Result<()> {
    ensure::range(
        "probability",
        probability,
        probability > 0.0 && probability < 1.0,
        "between 0 and 1, such as 0.9",
    )
}
