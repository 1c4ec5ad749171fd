//! Holding out whole tasks.

use std::fmt;

use ndarray::{Array1, Axis};

use super::score::{Comparison, Outcome, Score, stranger};
use crate::control::Control;
use crate::data::{Batch, OwnedBatch, Task, Tasks};
use crate::error::{Result, ensure};
use crate::estimators::{Alone, Estimator, Pooled, Transfer};
use crate::linalg::parallel;

/// A task's shown rows and its hidden ones, with their targets.
fn split(task: Task<'_>, shots: usize) -> [(OwnedBatch, Array1<f64>); 2] {
    let (n, m) = (task.rows(), shots.min(task.rows() - 1));
    let shown: Vec<usize> = (0..m).map(|i| i * n / m).collect();
    let hidden: Vec<usize> = (0..n).filter(|i| shown.binary_search(i).is_err()).collect();
    [shown, hidden]
        .map(|rows| (OwnedBatch::gather(task.batch(), &rows), task.y().select(Axis(0), &rows)))
}

fn score_tasks<T: Transfer + ?Sized>(fit: &T, tasks: &Tasks, shots: usize) -> Result<Vec<Outcome>> {
    let stranger = stranger(fit, tasks.dimension());
    stranger.iter().try_for_each(|stranger| tasks.check(stranger.family()))?;
    let score = |j: usize| {
        let (id, [shown, hidden]) = (&tasks.ids()[j], split(tasks.task(j), shots));
        let model = fit.adapt_batch(shown.0.view(), &shown.1)?;
        Outcome::of_model(id, (&model, stranger.as_ref()), hidden.0.view(), hidden.1.view())
    };
    parallel::map(tasks.len(), tasks.len() / 4, score).into_iter().collect()
}

/// Least squares on the targets for one trial or unit of exposure, each weighted by its size.
fn score_alone(alone: Alone, tasks: &Tasks, shots: usize) -> Result<Vec<Outcome>> {
    let score = |j: usize| {
        let [(shown, y), (hidden, truth)] = split(tasks.task(j), shots);
        let sizes = |x: Batch<'_>| Array1::from_shape_fn(x.len(), |i| x.roles.size(i));
        let weights =
            Array1::from_shape_fn(y.len(), |i| shown.view().weight(i)) * sizes(shown.view());
        let rates = y / sizes(shown.view()).mapv(|size| size.max(f64::MIN_POSITIVE));
        let model =
            alone.adapt_batch(Batch::trusted(shown.x.view(), Some(weights.view())), &rates)?;
        let found = model.predict(Batch::trusted(hidden.x.view(), None))? * sizes(hidden.view());
        Ok(Outcome::of_predictions(&tasks.ids()[j], &found, hidden.view(), truth.view()))
    };
    parallel::map(tasks.len(), tasks.len() / 4, score).into_iter().collect()
}

/// Scores a fit on tasks that it has not seen.
///
/// A task of n rows shows m = min(`shots`, n - 1) of them, at positions floor(i n / m), and is
/// scored on the others. So a task of one row is predicted from no rows.
///
/// # Errors
/// If the fit cannot adapt to these tasks.
pub fn evaluate<T: Transfer + ?Sized>(fit: &T, held_out: &Tasks, shots: usize) -> Result<Score> {
    Score::of(&score_tasks(fit, held_out, shots)?)
}

/// The result of [`CrossValidation`]. It prints as a verdict on each baseline.
///
/// ```
/// use subspaces::{estimators::CrossValidation, prelude::*};
///
/// // Twelve tasks of six rows. Task j has the slope j.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<_> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let validation = CrossValidation::new().shots(2).run(&RandomEffects::new(), &tasks)?;
/// assert!(validation.score.rmse < validation.pooled.score.rmse);
/// assert!(validation.to_string().contains("one regression for all tasks: RMSE"));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Validation {
    /// The estimator's score.
    pub score: Score,
    /// Against least squares on each task's shown rows, or with exposures or trials on their rates.
    pub alone: Comparison,
    /// Against one regression on all training rows, of the estimator's family.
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

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.alone.verdict("fitting each task alone", &self.score))?;
        f.write_str(&self.pooled.verdict("one regression for all tasks", &self.score))
    }
}

/// Cross-validation over whole tasks: does transfer beat fitting alone, and pooling?
///
/// Task j is held out in fold j mod `folds`, and scored as in [`evaluate`]. This says nothing of a
/// known task's future; [`ForwardValidation`](super::ForwardValidation) does.
///
/// ```
/// use subspaces::{estimators::CrossValidation, prelude::*};
///
/// let x: Vec<[f64; 1]> = (0..240).map(|i| [f64::from(i % 8)]).collect();
/// let mut y: Vec<f64> = (0..240).map(|i| f64::from(i / 8 % 7 + i % 8) + f64::from(i * i).sin()).collect();
/// y[80..88].iter_mut().for_each(|y| *y += 30.0);
/// let tasks = Tasks::from_rows(&x, &y, (0..240).map(|i| i / 8))?;
///
/// let found = CrossValidation::new().shots(2).run(&RandomEffects::new(), &tasks)?;
/// assert!(found.transfer_helps());
/// // One task is far from the rest.
/// assert_eq!(found.score.worst_tasks(1)[0].id, 10.into());
/// # Ok::<(), subspaces::Error>(())
/// ```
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
            alone.extend(score_alone(
                Alone::new().intercept(self.intercept),
                &held_out,
                self.shots,
            )?);
            pooled.extend(score_tasks(
                &Pooled::new()
                    .intercept(self.intercept)
                    .family(estimator.target_family())
                    .fit(&training)?,
                &held_out,
                self.shots,
            )?);
        }
        Ok(Validation {
            score: Score::of(&ours)?,
            alone: Comparison::new(&ours, &alone)?,
            pooled: Comparison::new(&ours, &pooled)?,
            unconverged_folds,
        })
    }
}
