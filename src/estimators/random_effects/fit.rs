//! The result of fitting random effects.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array1, Array2, ArrayRef1};

use super::model::parameters::{Shape, Spread};
use super::outliers::{Outlier, outliers};
use super::predict::posterior::Posterior;
use super::prior::Prior;
use super::search::selection::Candidate;
use super::summary::{Notes, Summary};
use crate::control::FitReport;
use crate::data::{
    AsBatch, AsRow, Batch, Encoded, Table, TaskId, TaskIndex, Tasks, collect_ids, column_of,
};
use crate::error::{Result, ensure};
use crate::estimators::forecast::check_level;
use crate::estimators::{Forecast, TaskModel, Transfer};
use crate::geometry::Subspace;
use crate::linalg::parallel;

/// The result of [`RandomEffects`](super::RandomEffects): a [`Prior`], and what is known of each
/// task. It can be [read](Self::summary), and [served](Self::update).
///
/// It keeps up to d + 2 transformed rows of each Gaussian task, and all rows of a task that drifts
/// or is of another family. So does its saved form. To ship a small model that holds no training
/// rows, take [`prior`](Self::prior).
///
/// ```
/// use subspaces::{models::Table, prelude::*};
///
/// let y: Vec<f64> = (0..40).map(|i| f64::from(i / 5) + 0.3 * f64::from(i * i).sin()).collect();
/// let mut fit = RandomEffects::new().fit(&Tasks::from_table(&Table::with_rows(40), &y, (0..40).map(|i| i / 5))?)?;
///
/// let row = fit.encode(&Table::with_rows(1))?;
/// assert!(!fit.forecast(&row, ["new"], 0.9)?.known[0]);
/// fit.update("new", &row, &[6.0])?;
/// assert!((fit.predict(&row, ["new"])?[0] - 6.0).abs() < 0.1);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone)]
pub struct RandomEffectsFit {
    pub(super) prior: Prior,
    pub(super) shape: Shape,
    pub(super) report: FitReport,
    pub(super) candidates: Vec<Candidate>,
    pub(super) notes: Notes,
    pub(super) served: Arc<Served>,
}

/// Every task's posterior. Each is worked out when it is first asked for, and kept for the next
/// time as long as the budget lasts.
pub(super) struct Served {
    pub index: TaskIndex,
    pub tasks: Vec<Posterior>,
    stranger: Posterior,
    kept_bytes: AtomicUsize,
}

impl Served {
    pub(super) fn new(prior: &Prior, index: TaskIndex, tasks: Vec<Posterior>) -> Arc<Self> {
        Arc::new(Self {
            index,
            tasks,
            stranger: Posterior::empty(&prior.population),
            kept_bytes: 0.into(),
        })
    }

    fn posterior(&self, task: Option<usize>) -> Result<Cow<'_, Posterior>> {
        let posterior = task.map_or(&self.stranger, |j| &self.tasks[j]);
        if posterior.belief_bytes().is_none() {
            if self.kept_bytes.load(Relaxed) > posterior.population.budget.bytes() {
                return Ok(Cow::Owned(posterior.clone()));
            }
            posterior.coefficients()?;
            self.kept_bytes.fetch_add(posterior.belief_bytes().unwrap_or(0), Relaxed);
        }
        Ok(Cow::Borrowed(posterior))
    }

    fn update(&mut self, id: &TaskId, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<()> {
        let (mut new, known) = (self.stranger.clone(), self.index.find(id));
        let posterior = known.map_or(&mut new, |j| &mut self.tasks[j]);
        let before = known.and(posterior.belief_bytes()).unwrap_or(0);
        posterior.update(x, y)?;
        let others = self.kept_bytes.get_mut().saturating_sub(before);
        if others > posterior.population.budget.bytes() {
            posterior.forget_belief();
        }
        self.kept_bytes = (others + posterior.belief_bytes().unwrap_or(0)).into();
        if known.is_none() && new.history.len() > 0 {
            self.index.insert(id);
            self.tasks.push(new);
        }
        Ok(())
    }
}

impl Clone for Served {
    fn clone(&self) -> Self {
        let (index, tasks, stranger) =
            (self.index.clone(), self.tasks.clone(), self.stranger.clone());
        Self { index, tasks, stranger, kept_bytes: self.kept_bytes.load(Relaxed).into() }
    }
}

impl RandomEffectsFit {
    /// The fitted distribution of coefficients.
    pub fn prior(&self) -> &Prior {
        &self.prior
    }

    /// The subspace in which the slopes differ between tasks; see [`Prior::subspace`].
    pub fn subspace(&self) -> &Subspace {
        self.prior.subspace()
    }

    /// The coefficients' mean, the intercept first if there is one.
    pub fn mean(&self) -> Array1<f64> {
        self.prior.mean()
    }

    /// The coefficients' covariance, the intercept first if there is one.
    ///
    /// # Errors
    /// As [`Prior::covariance`].
    pub fn covariance(&self) -> Result<Array2<f64>> {
        self.prior.covariance()
    }

    /// The noise variance: by maximum likelihood, unless that is [on its floor](Self::noise_at_floor).
    pub fn noise_variance(&self) -> f64 {
        self.prior.noise_variance()
    }

    /// Whether the rows fail to determine the noise variance.
    ///
    /// Maximum likelihood drives it to its floor, 1e-10 of what simple fits leave, on exact data and
    /// on tasks too short for the rank. For those, the fit holds the noise where held-out tasks are
    /// likeliest, unless the settings hold out no task. And where every task has one row, it cannot
    /// be told from the intercept's variance.
    pub fn noise_at_floor(&self) -> bool {
        self.notes.noise_at_floor || self.notes.noise_is_confounded
    }

    /// The rank that was set or chosen.
    pub fn rank(&self) -> usize {
        self.shape.rank
    }

    /// How many of L's directions have a variance that is not negligible. Below
    /// [`rank`](Self::rank), the fit is on the boundary, which lme4 calls singular.
    pub fn effective_rank(&self) -> usize {
        self.prior.population.parameters.factor.nrows()
    }

    /// The spread that was set or chosen.
    pub fn spread(&self) -> Spread {
        self.shape.spread
    }

    /// The models that were scored on held-out tasks, in the order tried.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The marginal log-likelihood of the training tasks, in the user's units, constants included.
    /// It is approximate for yes/no targets, for counts, and with a second factor that is not nested.
    /// For Student's t it is a lower bound.
    pub fn log_likelihood(&self) -> f64 {
        -self.report.objective
    }

    /// How the best start ended. Its objective is the negative log-likelihood.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The fit as a table to read: the effects, how much tasks differ, and any warning. O(d^2).
    pub fn summary(&self) -> Summary {
        Summary::of(&self.prior.population, self.shape, self.notes, &self.report)
    }

    /// The rows of these tasks that lie far from their task's fit, the farthest first. Yes/no
    /// targets, counts and drifting tasks have none.
    ///
    /// # Errors
    /// If the tasks have other features than the fit.
    pub fn outliers(&self, tasks: &Tasks) -> Result<Vec<Outlier>> {
        outliers(&self.prior.population, tasks)
    }

    /// See [`Prior::encode`].
    ///
    /// # Errors
    /// As that.
    pub fn encode(&self, table: &Table) -> Result<Encoded> {
        self.prior.encode(table)
    }

    /// The ids of the training tasks in order of first appearance, and then any that
    /// [`update`](Self::update) added.
    pub fn ids(&self) -> &[TaskId] {
        self.served.index.ids()
    }

    /// Whether this id is among them. The integer 9 and the text `"9"` are different ids.
    pub fn knows(&self, id: impl Into<TaskId>) -> bool {
        self.served.index.find(&id.into()).is_some()
    }

    /// The posterior of a known task, with its coefficients; `None` for any other id.
    pub fn task(&self, id: impl Into<TaskId>) -> Option<TaskModel> {
        let posterior = self.served.posterior(Some(self.served.index.find(&id.into())?));
        TaskModel::of(posterior.ok()?.into_owned()).ok()
    }

    /// Gives a known or a new task more rows. Its forecasts are then those of adapting to all its
    /// rows. The prior stays as it is, until a [refit](super::RandomEffects::warm_start).
    ///
    /// # Errors
    /// As [`TaskModel::update`], whose cost this has.
    pub fn update(&mut self, id: impl Into<TaskId>, x: impl AsBatch, y: impl AsRow) -> Result<()> {
        let x = x.as_batch()?;
        let y = column_of(&y, "targets", x.len())?;
        Arc::make_mut(&mut self.served).update(&id.into(), x, &y)
    }

    /// Predicts n x d rows with their n ids: from the posterior for a [known](Self::knows) task,
    /// and from the prior for any other.
    ///
    /// # Errors
    /// If the shapes are wrong, or an entry is missing or not finite.
    pub fn predict(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
    ) -> Result<Array1<f64>> {
        let x = x.as_batch()?;
        let predictions =
            self.by_id(x, collect_ids(ids, x.len())?, &|task, i| task.predict(x, i))?;
        ensure::finite("a prediction overflowed; rescale the data", &predictions)?;
        Ok(predictions.into())
    }

    /// As [`predict`](Self::predict), with variances and intervals; see [`TaskModel::forecast`].
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if the level is not between 0 and 1.
    pub fn forecast(
        &self,
        x: impl AsBatch,
        ids: impl IntoIterator<Item: Into<TaskId>>,
        level: f64,
    ) -> Result<Forecast> {
        check_level(level)?;
        let x = x.as_batch()?;
        let forecast = |task: &Posterior, i: usize| task.forecast(x, i, level);
        Forecast::from_rows(&self.by_id(x, collect_ids(ids, x.len())?, &forecast)?)
    }

    /// `answer` for each row under its task's posterior.
    fn by_id<T: Send>(
        &self,
        x: Batch<'_>,
        ids: Vec<TaskId>,
        answer: &(dyn Fn(&Posterior, usize) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        self.prior.population.check(x)?;
        let mut order: Vec<(Option<usize>, usize)> =
            ids.iter().enumerate().map(|(i, id)| (self.served.index.find(id), i)).collect();
        order.sort_unstable();
        let groups: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).collect();
        let answer_group = |g: usize| -> Result<Vec<(usize, T)>> {
            let task = self.served.posterior(groups[g][0].0)?;
            groups[g].iter().map(|&(_, i)| Ok((i, answer(&task, i)?))).collect()
        };
        let groups = parallel::map(groups.len(), groups.len() / 4, answer_group)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let mut answers: Vec<(usize, T)> = groups.into_iter().flatten().collect();
        answers.sort_unstable_by_key(|answer| answer.0);
        Ok(answers.into_iter().map(|answer| answer.1).collect())
    }
}

impl Transfer for RandomEffectsFit {
    fn adapt_batch(&self, x: Batch<'_>, y: &ArrayRef1<f64>) -> Result<TaskModel> {
        self.prior.adapt_batch(x, y)
    }

    fn subspace(&self) -> Option<&Subspace> {
        Some(self.prior.subspace())
    }

    fn report(&self) -> Option<&FitReport> {
        Some(&self.report)
    }
}

/// Leaves out the training rows.
impl std::fmt::Debug for RandomEffectsFit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RandomEffectsFit")
            .field("rank", &self.rank())
            .field("spread", &self.spread())
            .field("mean", &self.mean())
            .field("noise_variance", &self.noise_variance())
            .field("report", &self.report)
            .field("tasks", &self.ids().len())
            .finish_non_exhaustive()
    }
}
