//! Scoring on held-out tasks.

use ndarray::{Array1, Axis};

use super::{Alone, Estimator, Pooled, Transfer};
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::geometry::Batch;
use crate::linalg;
use crate::models::{Task, Tasks};

/// How well a fit predicted held-out tasks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The weighted root mean squared error over all scored rows.
    pub rmse: f64,
    /// The fraction of scored rows inside their 90% interval, if the fit gives intervals.
    pub coverage90: Option<f64>,
    /// The number of scored rows.
    pub rows: usize,
}

/// One held-out task's part in a score.
#[derive(Clone, Copy)]
struct Outcome {
    /// The length of the vector of weighted errors. Its square could overflow.
    error: f64,
    weight: f64,
    rows: usize,
    covered: Option<usize>,
}

fn score_task<T: Transfer + ?Sized>(fit: &T, task: Task<'_>, shots: usize) -> Result<Outcome> {
    let (n, m) = (task.rows(), shots.min(task.rows() - 1));
    let shown: Vec<usize> = (0..m).map(|i| i * n / m).collect();
    let hidden: Vec<usize> = (0..n).filter(|i| shown.binary_search(i).is_err()).collect();
    let select = |rows: &[usize]| {
        let weights: Array1<f64> = rows.iter().map(|&i| task.weight(i)).collect();
        (task.x().select(Axis(0), rows), task.y().select(Axis(0), rows), weights)
    };
    let (x, y, weights) = select(&shown);
    let model = fit.adapt_batch(Batch::trusted(x.view(), Some(weights.view())), &y)?;
    let (x, y, weights) = select(&hidden);
    let x = Batch::trusted(x.view(), Some(weights.view()));
    let forecast = model.has_posterior().then(|| model.forecast(x, 0.9)).transpose()?;
    Ok(Outcome {
        error: linalg::length(&((model.predict(x)? - &y) * weights.sqrt())),
        weight: weights.sum(),
        rows: y.len(),
        covered: forecast.map(|forecast| {
            (0..y.len())
                .filter(|&i| (forecast.lower[i]..=forecast.upper[i]).contains(&y[i]))
                .count()
        }),
    })
}

fn score_tasks<T: Transfer + ?Sized>(fit: &T, tasks: &Tasks, shots: usize) -> Result<Vec<Outcome>> {
    linalg::parallel::map(tasks.len(), tasks.len() / 4, |j| score_task(fit, tasks.task(j), shots))
        .into_iter()
        .collect()
}

fn summarize(outcomes: &[Outcome]) -> Result<Score> {
    let rows = outcomes.iter().map(|outcome| outcome.rows).sum();
    let weight: f64 = outcomes.iter().map(|outcome| outcome.weight).sum();
    let covered: Option<usize> = outcomes.iter().map(|outcome| outcome.covered).sum();
    let rmse = linalg::length(outcomes.iter().map(|outcome| &outcome.error)) / weight.sqrt();
    ensure::finite("the prediction error overflowed", [&rmse])?;
    Ok(Score { rmse, coverage90: covered.map(|covered| covered as f64 / rows as f64), rows })
}

/// Scores a fit on tasks that it has not seen.
///
/// A task of n rows shows m = min(`shots`, n - 1) of them, at positions floor(i n / m), and is
/// scored on the others. So a task of one row is predicted from no rows.
///
/// # Errors
/// If the fit cannot adapt to these tasks.
pub fn evaluate<T: Transfer + ?Sized>(fit: &T, held_out: &Tasks, shots: usize) -> Result<Score> {
    summarize(&score_tasks(fit, held_out, shots)?)
}

/// A baseline beside the estimator.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The baseline's own score.
    pub score: Score,
    /// The share of the baseline's squared error that the estimator saves; negative for harm.
    pub gain: f64,
    /// The standard error of `gain`, from the paired differences of the tasks.
    pub standard_error: f64,
}

impl Comparison {
    fn new(ours: &[Outcome], baseline: &[Outcome]) -> Result<Self> {
        let total =
            |outcomes: &[Outcome]| linalg::length(outcomes.iter().map(|outcome| &outcome.error));
        // A baseline without error would make any harm infinite.
        let unit = total(baseline).max(total(ours) * 1e-50).max(f64::MIN_POSITIVE);
        let shares = |outcomes: &[Outcome]| -> Array1<f64> {
            outcomes.iter().map(|outcome| (outcome.error / unit).powi(2)).collect()
        };
        let (theirs, saved) = (shares(baseline), shares(baseline) - shares(ours));
        let gain = saved.sum();
        // The gain is a ratio of two sums, and the baseline's is as random as the other.
        let influence = saved - theirs * gain;
        Ok(Self {
            score: summarize(baseline)?,
            gain,
            standard_error: influence.std(1.0) * (influence.len() as f64).sqrt(),
        })
    }

    /// Whether the estimator is better by more than two standard errors.
    pub fn is_beaten(&self) -> bool {
        self.gain > 2.0 * self.standard_error
    }
}

/// The result of [`CrossValidation`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Validation {
    /// The estimator's score.
    pub score: Score,
    /// Against least squares on each task's shown rows.
    pub alone: Comparison,
    /// Against one regression on all training rows.
    pub pooled: Comparison,
    /// How many folds' fits stopped short of convergence.
    pub unconverged_folds: usize,
}

impl Validation {
    /// Whether the estimator beats both baselines by more than two standard errors.
    pub fn transfer_helps(&self) -> bool {
        self.alone.is_beaten() && self.pooled.is_beaten()
    }
}

/// Cross-validation over whole tasks: does transfer beat fitting alone, and pooling?
///
/// Task j is held out in fold j mod `folds`, and scored as in [`evaluate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrossValidation {
    folds: usize,
    shots: usize,
    intercept: bool,
}

impl Default for CrossValidation {
    fn default() -> Self {
        Self { folds: 5, shots: 8, intercept: true }
    }
}

impl CrossValidation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of folds, at least 2. Default 5. With fewer tasks, each is its own fold.
    #[must_use]
    pub fn folds(self, folds: usize) -> Self {
        Self { folds, ..self }
    }

    /// The most rows that a held-out task shows. Default 8.
    #[must_use]
    pub fn shots(self, shots: usize) -> Self {
        Self { shots, ..self }
    }

    /// Whether the two baselines have an intercept. Default on.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Fits the estimator once a fold, and scores it beside the baselines.
    ///
    /// # Errors
    /// If there are fewer than two tasks or folds, or a fit fails.
    pub fn run<E: Estimator + ?Sized>(&self, estimator: &E, tasks: &Tasks) -> Result<Validation> {
        self.run_with(estimator, tasks, &mut Control::new())
    }

    /// [`run`](Self::run), reporting each fold and each fit's progress to `control`.
    ///
    /// # Errors
    /// As [`run`](Self::run), or if it is cancelled.
    pub fn run_with<E: Estimator + ?Sized>(
        &self,
        estimator: &E,
        tasks: &Tasks,
        control: &mut Control<'_>,
    ) -> Result<Validation> {
        ensure::at_least("folds", 2, self.folds)?;
        ensure::at_least("tasks", 2, tasks.len())?;
        let folds = self.folds.min(tasks.len());
        let (mut ours, mut alone, mut pooled, mut unconverged_folds) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for fold in 0..folds {
            let (training, held_out) =
                (tasks.filter(|j| j % folds != fold)?, tasks.filter(|j| j % folds == fold)?);
            let fit = estimator.fit_with(&training, control)?;
            control.step("folds", fold + 1, folds)?;
            unconverged_folds +=
                usize::from(fit.report().is_some_and(|report| !report.converged()));
            ours.extend(score_tasks(&fit, &held_out, self.shots)?);
            alone.extend(score_tasks(
                &Alone::new().intercept(self.intercept),
                &held_out,
                self.shots,
            )?);
            pooled.extend(score_tasks(
                &Pooled::new().intercept(self.intercept).fit(&training)?,
                &held_out,
                self.shots,
            )?);
        }
        Ok(Validation {
            score: summarize(&ours)?,
            alone: Comparison::new(&ours, &alone)?,
            pooled: Comparison::new(&ours, &pooled)?,
            unconverged_folds,
        })
    }
}
