//! Scores, and their comparison with a baseline's.

use ndarray::{Array1, ArrayView1};

use crate::data::{Batch, Family, TaskId};
use crate::error::{Result, ensure};
use crate::estimators::digits::short;
use crate::estimators::{TaskModel, Transfer};
use crate::linalg;

/// How well a fit predicted rows that it had not seen, as [`evaluate`](super::evaluate) and
/// [`CrossValidation`](super::CrossValidation) report it.
///
/// ```
/// use subspaces::estimators::{Alone, evaluate};
/// use subspaces::models::Tasks;
///
/// // The task shows its first row, which gives a slope of 1. The other two are missed by 2.
/// let tasks = Tasks::from_rows(&[[1.0], [2.0], [3.0]], &[1.0, 4.0, 1.0], [1, 1, 1])?;
/// let score = evaluate(&Alone::new(), &tasks, 1)?;
/// assert!(score.rows == 2 && (score.rmse - 2.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The weighted root mean squared error over all scored rows.
    pub rmse: f64,
    /// The fraction of scored rows inside their 90% interval, if the fit gives intervals for its
    /// targets. A single yes or no has none.
    pub coverage90: Option<f64>,
    /// The number of scored rows.
    pub rows: usize,
    /// Their mean negative log predictive probability or density, if the fit gives one. The rows of
    /// yes/no targets and counts count by their weights.
    pub log_loss: Option<f64>,
    /// In an [`Outlook`](super::Outlook), the mean absolute scaled error: each task's mean absolute
    /// error, over that of repeating the last season within its own past, or without a season the last
    /// value. It is the mean over the tasks whose past has such an error.
    pub mase: Option<f64>,
    /// The scored rows in up to ten even groups, from the lowest predictions to the highest.
    pub calibration: Vec<Bin>,
    /// Each task's own score.
    pub tasks: Vec<TaskScore>,
}

/// A group of rows with similar predictions, in a [`Score`]. Where the two means agree in every
/// group, the predictions can be taken at face value. Both are for one trial or unit of exposure.
///
/// ```
/// use subspaces::estimators::{Alone, evaluate};
/// use subspaces::models::Tasks;
///
/// // The first row gives a slope of 1, and the others have 2: every prediction is half its target.
/// let tasks = Tasks::from_rows(&[[1.0], [2.0], [3.0]], &[1.0, 4.0, 6.0], [1, 1, 1])?;
/// let bins = evaluate(&Alone::new(), &tasks, 1)?.calibration;
/// assert!((bins[0].observed / bins[0].predicted - 2.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bin {
    /// The mean prediction.
    pub predicted: f64,
    /// The mean target.
    pub observed: f64,
    /// The number of rows.
    pub rows: usize,
}

/// One task's part in a [`Score`].
///
/// ```
/// use subspaces::estimators::{Alone, evaluate};
/// use subspaces::models::Tasks;
///
/// let (x, y) = ([[1.0], [2.0], [1.0], [2.0]], [1.0, 2.0, 1.0, 7.0]);
/// let tasks = Tasks::from_rows(&x, &y, ["straight", "straight", "bent", "bent"])?;
/// let score = evaluate(&Alone::new(), &tasks, 1)?;
/// let worst = score.worst_tasks(1)[0];
/// assert!(worst.id == "bent".into() && (worst.rmse - 5.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TaskScore {
    /// The task.
    pub id: TaskId,
    /// The number of its scored rows.
    pub rows: usize,
    /// Their weighted root mean squared error.
    pub rmse: f64,
    /// Their log loss, if the fit gives one.
    pub log_loss: Option<f64>,
    /// Their log loss under the prior alone: how unlike the training tasks this one is.
    pub prior_loss: Option<f64>,
}

impl Score {
    /// Up to `count` tasks that fit the prior worst, the worst first. For a fit with no prior, those
    /// with the largest errors.
    pub fn worst_tasks(&self, count: usize) -> Vec<&TaskScore> {
        let (mut tasks, loss) =
            (Vec::from_iter(&self.tasks), |task: &TaskScore| task.prior_loss.unwrap_or(task.rmse));
        tasks.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        tasks.truncate(count);
        tasks
    }

    pub(super) fn of(outcomes: &[Outcome]) -> Result<Self> {
        let total = |of: fn(&Outcome) -> Option<f64>| outcomes.iter().map(of).sum::<Option<f64>>();
        let tasks: Vec<TaskScore> = outcomes.iter().map(|outcome| outcome.score.clone()).collect();
        let rows = tasks.iter().map(|task| task.rows).sum();
        let weight: f64 = outcomes.iter().map(|outcome| outcome.weight).sum();
        let rmse = linalg::length(outcomes.iter().map(|outcome| &outcome.error)) / weight.sqrt();
        ensure::finite("the prediction error overflowed", [&rmse])?;
        let counted: f64 = outcomes.iter().map(|outcome| outcome.counted).sum();
        Ok(Self {
            rmse,
            coverage90: total(|outcome| outcome.covered).map(|covered| covered / rows as f64),
            rows,
            log_loss: total(|outcome| Some(outcome.score.log_loss? * outcome.counted))
                .map(|loss| loss / counted),
            mase: None,
            calibration: calibration(
                outcomes.iter().flat_map(|outcome| outcome.pairs.iter().copied()).collect(),
            ),
            tasks,
        })
    }
}

/// From each row's predicted and observed rate, and its weight. Equal predictions stay together.
fn calibration(mut pairs: Vec<[f64; 3]>) -> Vec<Bin> {
    const BINS: usize = 10;
    pairs.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let (size, mut rest, mut bins) = (pairs.len().div_ceil(BINS), &pairs[..], Vec::new());
    while let Some(last) = rest.get(size.min(rest.len()).wrapping_sub(1)) {
        let (group, later) =
            rest.split_at(rest.partition_point(|pair| pair[0].total_cmp(&last[0]).is_le()));
        let total: f64 = group.iter().map(|pair| pair[2]).sum();
        let mean = |k: usize| group.iter().map(|pair| pair[k] * (pair[2] / total)).sum();
        bins.push(Bin { predicted: mean(0), observed: mean(1), rows: group.len() });
        rest = later;
    }
    bins
}

/// One task's scored rows.
pub(super) struct Outcome {
    score: TaskScore,
    /// The length of the vector of weighted errors. Its square could overflow.
    error: f64,
    weight: f64,
    /// The weighted mean absolute error.
    pub absolute: f64,
    /// How many rows the log loss is a mean of.
    counted: f64,
    covered: Option<f64>,
    pairs: Vec<[f64; 3]>,
}

/// The model of a task that has no row, if the fit has a prior.
pub(super) fn stranger<T: Transfer + ?Sized>(fit: &T, dimension: usize) -> Option<TaskModel> {
    let none = ndarray::Array2::zeros((0, dimension));
    fit.adapt_batch(Batch::trusted(none.view(), None), &Array1::zeros(0))
        .ok()
        .filter(TaskModel::has_posterior)
}

impl Outcome {
    pub(super) fn of_predictions(
        id: &TaskId,
        predictions: &Array1<f64>,
        x: Batch<'_>,
        y: ArrayView1<'_, f64>,
    ) -> Self {
        let weights = Array1::from_shape_fn(y.len(), |i| x.weight(i));
        let (error, weight) =
            (linalg::length(&((predictions - &y) * weights.sqrt())), weights.sum());
        let pair = |i: usize| {
            [predictions[i] / x.roles.size(i), y[i] / x.roles.size(i), weights[i] * x.roles.size(i)]
        };
        Self {
            score: TaskScore {
                id: id.clone(),
                rows: y.len(),
                rmse: error / weight.sqrt(),
                log_loss: None,
                prior_loss: None,
            },
            error,
            weight,
            absolute: (predictions - &y).abs().dot(&(&weights / weight)),
            counted: y.len() as f64,
            covered: None,
            pairs: (0..y.len()).filter(|&i| x.roles.size(i) > 0.0).map(pair).collect(),
        }
    }

    pub(super) fn of_model(
        id: &TaskId,
        (model, stranger): (&TaskModel, Option<&TaskModel>),
        x: Batch<'_>,
        y: ArrayView1<'_, f64>,
    ) -> Result<Self> {
        let mut outcome = Self::of_predictions(id, &model.predict(x)?, x, y);
        if !model.has_posterior() {
            return Ok(outcome);
        }
        let family = model.family();
        family.check(x, &y.to_vec(), |i| i)?;
        // A Gaussian row's weight is in its density already.
        let counts =
            Array1::from_shape_fn(
                y.len(),
                |i| if family.is_discrete() { x.weight(i) } else { 1.0 },
            );
        let loss =
            |model: &TaskModel| Some(-model.log_density(x, y).ok()?.dot(&counts) / counts.sum());
        (outcome.score.log_loss, outcome.score.prior_loss) = (loss(model), stranger.and_then(loss));
        outcome.counted = counts.sum();
        if family != Family::Binary || x.roles.trials.is_some() {
            let forecast = model.forecast(x, 0.9)?;
            // One trial's interval is for its chance, which a yes or a no matches unless it is a surprise.
            let ends = |i: usize| match family == Family::Binary && x.roles.size(i) == 1.0 {
                true => f64::from(forecast.mean[i] > 0.95)..=f64::from(forecast.mean[i] > 0.05),
                false => forecast.lower[i]..=forecast.upper[i],
            };
            outcome.covered =
                Some((0..y.len()).filter(|&i| ends(i).contains(&y[i])).count() as f64);
        }
        Ok(outcome)
    }
}

/// A baseline beside the estimator, in a [`Validation`](super::Validation).
///
/// ```
/// use subspaces::{estimators::CrossValidation, prelude::*};
///
/// // Twelve tasks of six rows. Task j has the slope j.
/// let x: Vec<[f64; 1]> = (0..72).map(|i| [f64::from(i % 6)]).collect();
/// let y: Vec<_> = (0..72).map(|i| f64::from(i / 6 * (i % 6)) + f64::from(i * i).sin()).collect();
/// let tasks = Tasks::from_rows(&x, &y, (0..72).map(|i| i / 6))?;
/// let pooled = CrossValidation::new().shots(2).run(&RandomEffects::new(), &tasks)?.pooled;
/// assert!(pooled.is_beaten() && pooled.gain > 0.9); // One slope for all is far off.
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The baseline's own score.
    pub score: Score,
    /// The share of the baseline's squared error that the estimator saves; negative for harm.
    pub gain: f64,
    /// The standard error of `gain`, from the paired differences of the tasks. With one task it
    /// is as large as the gain.
    pub standard_error: f64,
}

impl Comparison {
    pub(super) fn new(ours: &[Outcome], baseline: &[Outcome]) -> Result<Self> {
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
            score: Score::of(baseline)?,
            gain,
            standard_error: match influence.len() {
                1 => gain.abs(),
                count => influence.std(1.0) * (count as f64).sqrt(),
            },
        })
    }

    /// Whether the estimator is better by more than two standard errors.
    pub fn is_beaten(&self) -> bool {
        self.gain > 2.0 * self.standard_error
    }

    /// How the estimator, with its `own` score, stands beside this `baseline`.
    pub(super) fn verdict(&self, baseline: &str, own: &Score) -> String {
        let standing = match self.is_beaten() {
            true => "better than",
            false if -self.gain > 2.0 * self.standard_error || self.gain < -1.0 => "worse than",
            false if own.tasks.len() == 1 => "one task is too few to test it against",
            false => "not clearly different from",
        };
        format!(
            "{standing} {baseline}: RMSE {} against {}",
            short(own.rmse),
            short(self.score.rmse)
        )
    }
}
