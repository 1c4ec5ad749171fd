//! Holding out each task's latest rows.

use std::fmt;

use ndarray::Array1;

use super::score::{Comparison, Outcome, Score, stranger};
use crate::control::Control;
use crate::data::{Task, Tasks};
use crate::error::{Error, Result};
use crate::estimators::{Estimator, Transfer};
use crate::linalg::parallel;

/// How a fit forecast the future of its tasks. It prints as a verdict; see [`ForwardValidation`].
///
/// ```
/// use subspaces::estimators::{Alone, ForwardValidation};
/// use subspaces::{models::Table, prelude::*};
///
/// // Three tasks rise by 2 a week. A line follows that, and the last value lags by 2.
/// let week: Vec<_> = (0..15).map(|i| f64::from(i % 5)).collect();
/// let y: Vec<_> = week.iter().map(|week| 2.0 * week).collect();
/// let table = Table::new().number("week", &week).times(&week);
/// let tasks = Tasks::from_table(&table, &y, (0..15).map(|i| i / 5))?;
/// let outlook = ForwardValidation::new().run(&Alone::new(), &tasks)?;
/// assert!(outlook.score.rmse < 1e-9 && (outlook.last_value.score.rmse - 2.0).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// The fit's score.
    pub score: Score,
    /// Against repeating each task's last target.
    pub last_value: Comparison,
    /// Whether the fit met its stopping rule, if it has one.
    pub converged: bool,
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.last_value.verdict("repeating the last value", &self.score))
    }
}

/// The mean target at a task's latest time, for one trial or unit of exposure.
fn last_rate(task: Task<'_>) -> Option<f64> {
    let (times, x) = (task.times()?, task.batch());
    let latest = times.fold(f64::NEG_INFINITY, |latest, &time| latest.max(time));
    let rows = || (0..task.rows()).filter(|&i| times[i] == latest);
    let total: f64 = rows().map(|i| x.weight(i) * x.roles.size(i)).sum();
    Some(
        rows()
            .map(|i| x.weight(i) / total.max(f64::MIN_POSITIVE) * task.targets()[i])
            .filter(|each| each.is_finite())
            .sum(),
    )
}

/// Scores a fit on the `future` rows of tasks, each adapted to its `past` ones; see
/// [`Tasks::split_latest`].
///
/// # Errors
/// If a task has no past with times, or the fit cannot adapt to it.
pub fn evaluate_ahead<T: Transfer + ?Sized>(
    fit: &T,
    past: &Tasks,
    future: &Tasks,
) -> Result<Outlook> {
    let stranger = stranger(fit, past.dimension());
    stranger.iter().try_for_each(|stranger| future.check(stranger.family()))?;
    let score = |j: usize| -> Result<(Outcome, Outcome)> {
        let task = future.task(j);
        let (x, y, id) = (task.batch(), task.y(), task.id());
        let known = past.get(id).and_then(|before| Some((before, last_rate(before)?)));
        let (before, rate) = known.ok_or(Error::Unsupported {
            what: "a task has no past rows with times",
            alternative: "split the tasks with `Tasks::split_latest`",
        })?;
        let model = fit.adapt_batch(before.batch(), &before.y())?;
        let repeated = Array1::from_shape_fn(y.len(), |i| rate * x.roles.size(i));
        Ok((
            Outcome::of_model(id, (&model, stranger.as_ref()), x, y)?,
            Outcome::of_predictions(id, &repeated, x, y),
        ))
    };
    let outcomes = parallel::map(future.len(), future.len() / 4, score);
    let (ours, last): (Vec<_>, Vec<_>) = outcomes.into_iter().collect::<Result<_>>()?;
    Ok(Outlook {
        score: Score::of(&ours)?,
        last_value: Comparison::new(&ours, &last)?,
        converged: fit.report().is_none_or(|report| report.converged()),
    })
}

/// Forward validation: does an estimator forecast known tasks better than their last values do?
///
/// The latest rows of each task are held out, and the estimator is fitted on all others.
///
/// ```
/// use subspaces::{estimators::ForwardValidation, models::Table, prelude::*};
///
/// // Each shop's sales follow a slow wave of their own.
/// let week: Vec<f64> = (0..400).map(|i| f64::from(i % 40)).collect();
/// let sales: Vec<f64> = (0..400).map(|i| (0.2 * f64::from(i)).sin() + 0.01 * f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_table(&Table::new().times(&week), &sales, (0..400).map(|i| i / 40))?;
///
/// let validation = ForwardValidation::new().ahead(2);
/// assert!(validation.run(&RandomEffects::new().drift(true), &tasks)?.last_value.is_beaten());
/// assert!(validation.run(&RandomEffects::new(), &tasks)?.to_string().starts_with("worse than"));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForwardValidation {
    ahead: usize,
}

impl Default for ForwardValidation {
    fn default() -> Self {
        Self { ahead: 1 }
    }
}

impl ForwardValidation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows are held out of each task that has more. Default 1.
    #[must_use]
    pub fn ahead(self, ahead: usize) -> Self {
        Self { ahead }
    }

    /// Fits the estimator once, and scores it beside the last value.
    ///
    /// # Errors
    /// As [`Tasks::split_latest`], or if the fit fails.
    pub fn run<E: Estimator + ?Sized>(&self, estimator: &E, tasks: &Tasks) -> Result<Outlook> {
        self.run_with(estimator, tasks, &mut Control::new())
    }

    /// [`run`](Self::run), reporting the fit's progress to `control`.
    ///
    /// # Errors
    /// As [`run`](Self::run), or if it is cancelled.
    pub fn run_with<E: Estimator + ?Sized>(
        &self,
        estimator: &E,
        tasks: &Tasks,
        control: &mut Control<'_>,
    ) -> Result<Outlook> {
        let (past, future) = tasks.split_latest(self.ahead)?;
        let fit = estimator.fit_with(&past, control)?;
        control.step("fits", 1, 1)?;
        evaluate_ahead(&fit, &past, &future)
    }
}
